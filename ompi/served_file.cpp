#include "ompi/served_file.hpp"

#include <mutex>
#include <vector>

#include "ompi/error_handlers.hpp"

namespace pmembb {

struct ServedFile::Parts {
  Parts() {
    OBJ_CONSTRUCT(&holder, opal_infosubscriber_t);
    holder.s_info = OBJ_NEW(opal_info_t);
  }
  Parts(const Parts&) = delete;
  ~Parts() { OBJ_DESTRUCT(&holder); }

  void trade_with(MPI_File file) {
    std::swap(holder.s_info, file->super.s_info);
    std::swap(holder.s_subscriber_table, file->super.s_subscriber_table);
  }

  opal_infosubscriber_t holder;  // Has the file's own parts while the file has these.
  Values values;

  static inline std::mutex mutex;
  static inline auto& spare = *new std::vector<std::unique_ptr<Parts>>;  // Open MPI is gone by the time of exit.
};

std::unique_ptr<ServedFile::Parts> ServedFile::install(MPI_File file, opal_key_interest_callback_t* callback) {
  if (const std::lock_guard lock(Parts::mutex); !Parts::spare.empty()) {
    auto parts = std::move(Parts::spare.back());
    Parts::spare.pop_back();
    parts->trade_with(file);
    return parts;
  }
  auto parts = std::make_unique<Parts>();
  parts->trade_with(file);
  for (std::string& key : Hints::keys())
    opal_infosubscribe_subscribe(&file->super, key.data(), std::string().data(), callback);
  opal_info_t* info = file->super.s_info;
  for (const auto& [key, value] : open_mpi::entries_of(info)) opal_info_delete(info, key.c_str());
  return parts;
}

ServedFile::ServedFile(MPI_File file, std::unique_ptr<Handle> handle, opal_key_interest_callback_t* callback)
    : file_(file), handle_(std::move(handle)), parts_(install(file, callback)) {
  handle_->set_host(*this);
}

ServedFile::~ServedFile() {
  notes_.take();
  parts_->trade_with(file_);
  const std::lock_guard lock(Parts::mutex);
  Parts::spare.push_back(std::move(parts_));
}

void ServedFile::set(const std::string& key, const std::string& value) {
  const std::string_view fitting = std::string_view(value).substr(0, MPI_MAX_INFO_VAL - 1);
  const auto [place, added] = parts_->values.try_emplace(key);
  if (!added && place->second == fitting) return;
  place->second = fitting;
  opal_info_set(file_->super.s_info, key.c_str(), place->second.c_str());
}

void ServedFile::set_all(const Values& values) {
  for (const auto& [key, value] : values) set(key, value);
  if (parts_->values.size() == values.size()) return;
  std::erase_if(parts_->values, [&](const auto& entry) {
    if (values.contains(entry.first)) return false;
    opal_info_delete(file_->super.s_info, entry.first.c_str());
    return true;
  });
}

std::shared_ptr<void> ServedFile::retain(MPI_Datatype type) {
  if (ompi_datatype_is_predefined(type) != 0) return nullptr;
  OBJ_RETAIN(type);
  return {type, [](MPI_Datatype retained) { ompi_datatype_destroy(&retained); }};
}

const char* ServedFile::set_info(const std::string& key, const std::string& value) {
  if (const auto failure = handle_->set_info(key, value)) {
    raise_error(file_->error_handler, file_, *failure, "MPI_File_set_info");
  }
  notes_.hide();
  const auto place = parts_->values.find(key);
  return place == parts_->values.end() ? nullptr : place->second.c_str();
}

}  // namespace pmembb
