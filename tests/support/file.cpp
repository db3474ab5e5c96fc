#include "tests/support/file.hpp"

#include <cstdlib>

namespace pmembb::test {
namespace {

void WriteWith(decltype(&MPI_File_write_at) write, MPI_File file, MPI_Offset offset, const Bytes& data) {
  MPI_Status status{};
  Ok(write(file, offset, data.data(), data.size(), MPI_BYTE, &status));
  EXPECT_EQ(Count(status, MPI_BYTE), std::ssize(data));
}

Bytes ReadWith(decltype(&MPI_File_read_at) read, MPI_File file, MPI_Offset offset, int size) {
  Bytes data(size, '?');
  MPI_Status status{};
  Ok(read(file, offset, data.data(), size, MPI_BYTE, &status));
  data.resize(Count(status, MPI_BYTE));
  return data;
}

MPI_Offset Ask(decltype(&MPI_File_get_size) question, MPI_File file) {
  MPI_Offset answer = -1;
  Ok(question(file, &answer));
  return answer;
}

}  // namespace

Info::Info(const Hints& hints) {
  MPI_Info_create(&info_);
  for (const auto& [key, value] : hints) MPI_Info_set(info_, key.c_str(), value.c_str());
}

Type Comb(int length, int period, MPI_Datatype element) {
  int size = 0;
  MPI_Type_size(element, &size);
  return Type(MPI_Type_create_resized, Type(MPI_Type_contiguous, length, element), 0, MPI_Aint{period} * size);
}

File::File(const std::string& path, int amode, MPI_Comm comm, const Hints& hints) {
  SCOPED_TRACE("opening " + path);
  Ok(MPI_File_open(comm, path.c_str(), amode, hints.empty() ? MPI_INFO_NULL : MPI_Info{Info(hints)}, &handle_));
}

void File::Close() {
  if (handle_ != MPI_FILE_NULL) Ok(MPI_File_close(&handle_));
  EXPECT_EQ(handle_, MPI_FILE_NULL);
}

void File::SetView(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep) {
  Ok(MPI_File_set_view(handle_, displacement, etype, filetype, datarep, MPI_INFO_NULL));
}

void File::Interleave(int length) { SetView(Rank() * length, MPI_BYTE, Comb(length, Ranks() * length)); }

void File::Write(MPI_Offset offset, const Bytes& data) { WriteWith(MPI_File_write_at, handle_, offset, data); }
void File::WriteAll(MPI_Offset offset, const Bytes& data) { WriteWith(MPI_File_write_at_all, handle_, offset, data); }
Bytes File::Read(MPI_Offset offset, int size) { return ReadWith(MPI_File_read_at, handle_, offset, size); }
Bytes File::ReadAll(MPI_Offset offset, int size) { return ReadWith(MPI_File_read_at_all, handle_, offset, size); }

MPI_Offset File::Size() const { return Ask(MPI_File_get_size, handle_); }
MPI_Offset File::Position() const { return Ask(MPI_File_get_position, handle_); }
MPI_Offset File::SharedPosition() const { return Ask(MPI_File_get_position_shared, handle_); }

void File::SetHints(const Hints& hints) { Ok(MPI_File_set_info(handle_, Info(hints))); }

std::string File::Hint(const std::string& key) const {
  MPI_Info info = MPI_INFO_NULL;
  Ok(MPI_File_get_info(handle_, &info));
  if (info == MPI_INFO_NULL) return "";
  char value[MPI_MAX_INFO_VAL + 1] = {};
  int found = 0;
  MPI_Info_get(info, key.c_str(), MPI_MAX_INFO_VAL, value, &found);
  MPI_Info_free(&info);
  return value;
}

Bytes Share(const Bytes& file, int length, int rank) {
  Bytes share;
  const int period = Ranks() * length;
  for (std::size_t at = rank * length; at < file.size(); at += period) share.append(file, at, length);
  return share;
}

void CreateFile(const std::string& path, const Bytes& content) {
  constexpr int kTurn = 1000;
  File file(path);
  file.Interleave(kTurn);
  file.WriteAll(0, Share(content, kTurn));
  file.Close();
  Barrier();
}

std::string JobDrainMode() {
  const char* mode = std::getenv("OMPI_MCA_io_pmembb_drain");
  return mode != nullptr ? mode : "sync";
}

void ExpectContent(const std::string& path, const Bytes& expected) {
  Barrier();
  if (JobDrainMode() == "sync") {
    EXPECT_TRUE(Same(ReadRealFile(path), expected)) << "in the real file";
  }
  File file(path, MPI_MODE_RDONLY);
  EXPECT_EQ(file.Size(), std::ssize(expected));
  EXPECT_TRUE(Same(file.Read(0, expected.size() + 1), expected)) << "read after reopening";
  file.Close();
  ExpectAfterJob(path, expected);
  Barrier();
}

}  // namespace pmembb::test
