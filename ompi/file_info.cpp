#include "ompi/file_info.hpp"

#include <mutex>
#include <vector>

#include "mpiio/hints.hpp"

namespace pmembb {

struct FileInfo::Parts {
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

std::unique_ptr<FileInfo::Parts> FileInfo::install(MPI_File file, opal_key_interest_callback_t* callback) {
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

FileInfo::FileInfo(MPI_File file, opal_key_interest_callback_t* callback)
    : file_(file), parts_(install(file, callback)) {}

FileInfo::~FileInfo() {
  notes_.take();
  parts_->trade_with(file_);
  const std::lock_guard lock(Parts::mutex);
  Parts::spare.push_back(std::move(parts_));
}

void FileInfo::set(const std::string& key, const std::string& value) {
  const std::string_view fitting = std::string_view(value).substr(0, MPI_MAX_INFO_VAL - 1);
  const auto [place, added] = parts_->values.try_emplace(key);
  if (!added && place->second == fitting) return;
  place->second = fitting;
  opal_info_set(file_->super.s_info, key.c_str(), place->second.c_str());
}

void FileInfo::set_all(const Values& values) {
  for (const auto& [key, value] : values) set(key, value);
  if (parts_->values.size() == values.size()) return;
  std::erase_if(parts_->values, [&](const auto& entry) {
    if (values.contains(entry.first)) return false;
    opal_info_delete(file_->super.s_info, entry.first.c_str());
    return true;
  });
}

const char* FileInfo::find(const std::string& key) const {
  const auto place = parts_->values.find(key);
  return place == parts_->values.end() ? nullptr : place->second.c_str();
}

}  // namespace pmembb
