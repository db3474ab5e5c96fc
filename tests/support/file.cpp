#include "tests/support/file.hpp"

#include <cstdlib>

namespace pmembb::test {
namespace {

void write_with(decltype(&MPI_File_write_at) write, MPI_File file, MPI_Offset offset, const Bytes& data) {
  MPI_Status status{};
  ok(write(file, offset, data.data(), data.size(), MPI_BYTE, &status));
  EXPECT_EQ(count_in(status, MPI_BYTE), std::ssize(data));
}

Bytes read_with(decltype(&MPI_File_read_at) read, MPI_File file, MPI_Offset offset, int size) {
  Bytes data(size, '?');
  MPI_Status status{};
  ok(read(file, offset, data.data(), size, MPI_BYTE, &status));
  data.resize(count_in(status, MPI_BYTE));
  return data;
}

MPI_Offset ask(decltype(&MPI_File_get_size) question, MPI_File file) {
  MPI_Offset answer = -1;
  ok(question(file, &answer));
  return answer;
}

}  // namespace

Info::Info(const Hints& hints) {
  MPI_Info_create(&info_);
  for (const auto& [key, value] : hints) MPI_Info_set(info_, key.c_str(), value.c_str());
}

Type comb(int length, int period, MPI_Datatype element) {
  int size = 0;
  MPI_Type_size(element, &size);
  return Type(MPI_Type_create_resized, Type(MPI_Type_contiguous, length, element), 0, MPI_Aint{period} * size);
}

File::File(const std::string& path, int amode, MPI_Comm comm, const Hints& hints) {
  SCOPED_TRACE("opening " + path);
  ok(MPI_File_open(comm, path.c_str(), amode, hints.empty() ? MPI_INFO_NULL : MPI_Info{Info(hints)}, &handle_));
}

void File::close() {
  if (handle_ != MPI_FILE_NULL) ok(MPI_File_close(&handle_));
  EXPECT_EQ(handle_, MPI_FILE_NULL);
}

void File::set_view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep) {
  ok(MPI_File_set_view(handle_, displacement, etype, filetype, datarep, MPI_INFO_NULL));
}

void File::interleave(int length) { set_view(my_rank() * length, MPI_BYTE, comb(length, rank_count() * length)); }

void File::write(MPI_Offset offset, const Bytes& data) { write_with(MPI_File_write_at, handle_, offset, data); }
void File::write_all(MPI_Offset offset, const Bytes& data) { write_with(MPI_File_write_at_all, handle_, offset, data); }
Bytes File::read(MPI_Offset offset, int size) { return read_with(MPI_File_read_at, handle_, offset, size); }
Bytes File::read_all(MPI_Offset offset, int size) { return read_with(MPI_File_read_at_all, handle_, offset, size); }

MPI_Offset File::size() const { return ask(MPI_File_get_size, handle_); }
MPI_Offset File::position() const { return ask(MPI_File_get_position, handle_); }
MPI_Offset File::shared_position() const { return ask(MPI_File_get_position_shared, handle_); }

void File::set_hints(const Hints& hints) { ok(MPI_File_set_info(handle_, Info(hints))); }

std::string File::hint(const std::string& key) const {
  MPI_Info info = MPI_INFO_NULL;
  ok(MPI_File_get_info(handle_, &info));
  if (info == MPI_INFO_NULL) return "";
  char value[MPI_MAX_INFO_VAL + 1] = {};
  int found = 0;
  MPI_Info_get(info, key.c_str(), MPI_MAX_INFO_VAL, value, &found);
  MPI_Info_free(&info);
  return value;
}

Bytes share_of(const Bytes& file, int length, int rank) {
  Bytes share;
  const int period = rank_count() * length;
  for (std::size_t at = rank * length; at < file.size(); at += period) share.append(file, at, length);
  return share;
}

void create_file(const std::string& path, const Bytes& content) {
  constexpr int kTurn = 1000;
  File file(path);
  file.interleave(kTurn);
  file.write_all(0, share_of(content, kTurn));
  file.close();
  barrier();
}

std::string job_drain_mode() {
  const char* mode = std::getenv("OMPI_MCA_io_pmembb_drain");
  return mode != nullptr ? mode : "sync";
}

void expect_content(const std::string& path, const Bytes& expected) {
  barrier();
  File file(path, MPI_MODE_RDONLY);
  EXPECT_EQ(file.size(), std::ssize(expected));
  EXPECT_TRUE(same(file.read(0, expected.size() + 1), expected)) << "read after reopening";
  file.close();
  // Only now, since that read has renewed what a distributed file system's client had cached.
  if (job_drain_mode() == "sync") {
    EXPECT_TRUE(same(read_real_file(path), expected)) << "in the real file";
  }
  expect_after_job(path, expected);
  barrier();
}

}  // namespace pmembb::test
