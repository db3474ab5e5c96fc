// Owners of MPI objects. A call that does not succeed fails the test.
#pragma once

#include <mpi.h>

#include <map>
#include <string>

#include "tests/support/bytes.hpp"
#include "tests/support/world.hpp"

namespace pmembb::test {

using Hints = std::map<std::string, std::string>;

class Info {
 public:
  explicit Info(const Hints& hints);
  Info(const Info&) = delete;
  ~Info() { MPI_Info_free(&info_); }
  operator MPI_Info() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

// A committed datatype, from a constructor and all but its last argument: Type(MPI_Type_vector, 8, 1, 2, MPI_INT).
class Type {
 public:
  template <typename Constructor, typename... Arguments>
  explicit Type(Constructor constructor, const Arguments&... arguments) {
    ok(constructor(arguments..., &type_));
    ok(MPI_Type_commit(&type_));
  }
  Type(const Type&) = delete;
  ~Type() { MPI_Type_free(&type_); }
  operator MPI_Datatype() const { return type_; }

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

// A filetype that shows `length` elements of every `period`.
Type comb(int length, int period, MPI_Datatype element = MPI_BYTE);

inline constexpr int kCreate = MPI_MODE_CREATE | MPI_MODE_RDWR;

class File {
 public:
  explicit File(const std::string& path, int amode = kCreate, MPI_Comm comm = MPI_COMM_WORLD, const Hints& hints = {});
  File(const File&) = delete;
  ~File() { close(); }
  operator MPI_File() const { return handle_; }

  void close();
  void set_view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep = "native");

  // Collective: the ranks share out the file, in turns of `length` bytes.
  void interleave(int length);

  // At an offset of the view. Writes check the count in their status, and reads return as many bytes as it says.
  void write(MPI_Offset offset, const Bytes& data);
  void write_all(MPI_Offset offset, const Bytes& data);
  Bytes read(MPI_Offset offset, int size);
  Bytes read_all(MPI_Offset offset, int size);

  MPI_Offset size() const;
  MPI_Offset position() const;
  MPI_Offset shared_position() const;

  void set_hints(const Hints& hints);

  // Empty if MPI_File_get_info does not return the key.
  std::string hint(const std::string& key) const;

 private:
  MPI_File handle_ = MPI_FILE_NULL;
};

// What a rank sees of a file through File::interleave.
Bytes share_of(const Bytes& file, int length, int rank = my_rank());

// Collective: creates and closes a file, with every rank writing a share.
void create_file(const std::string& path, const Bytes& content);

// The job's io_pmembb_drain.
std::string job_drain_mode();

// Collective: every rank reads this content from a closed file, and the real file has it when the drain mode says.
void expect_content(const std::string& path, const Bytes& expected);

}  // namespace pmembb::test
