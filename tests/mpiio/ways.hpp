// The calls that read and write: three ways to position, alone or together, blocking, nonblocking or split.
#pragma once

#include <span>

#include "tests/support/file.hpp"

namespace pmembb::test {

using Call = int (*)(MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*);

// Calls an entry point, with the offset if it takes one.
template <auto kEntry, typename... Rest>
int enter(MPI_File file, [[maybe_unused]] MPI_Offset offset, void* data, int count, MPI_Datatype type, Rest... rest) {
  if constexpr (std::is_invocable_v<decltype(kEntry), MPI_File, MPI_Offset, void*, int, MPI_Datatype, Rest...>) {
    return kEntry(file, offset, data, count, type, rest...);
  } else {
    return kEntry(file, data, count, type, rest...);
  }
}

template <auto kEntry>
constexpr Call kBlocking = enter<kEntry, MPI_Status*>;

template <auto kEntry>
int nonblocking(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = enter<kEntry>(file, offset, data, count, type, &request);
  return code != MPI_SUCCESS ? code : MPI_Wait(&request, status);
}

template <auto kBegin, auto kEnd>
int split(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  const int code = enter<kBegin>(file, offset, data, count, type);
  return code != MPI_SUCCESS ? code : kEnd(file, data, status);
}

enum Positioning { kExplicit, kIndividual, kShared, kOrdered };

struct Way {
  const char* name;
  Positioning positioning;
  Call write;
  Call read;
};

inline void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

inline const Way kWays[] = {
    {"At", kExplicit, kBlocking<MPI_File_write_at>, kBlocking<MPI_File_read_at>},
    {"AtAll", kExplicit, kBlocking<MPI_File_write_at_all>, kBlocking<MPI_File_read_at_all>},
    {"NonblockingAt", kExplicit, nonblocking<MPI_File_iwrite_at>, nonblocking<MPI_File_iread_at>},
    {"NonblockingAtAll", kExplicit, nonblocking<MPI_File_iwrite_at_all>, nonblocking<MPI_File_iread_at_all>},
    {"SplitAtAll", kExplicit, split<MPI_File_write_at_all_begin, MPI_File_write_at_all_end>,
     split<MPI_File_read_at_all_begin, MPI_File_read_at_all_end>},
    {"Individual", kIndividual, kBlocking<MPI_File_write>, kBlocking<MPI_File_read>},
    {"All", kIndividual, kBlocking<MPI_File_write_all>, kBlocking<MPI_File_read_all>},
    {"Nonblocking", kIndividual, nonblocking<MPI_File_iwrite>, nonblocking<MPI_File_iread>},
    {"NonblockingAll", kIndividual, nonblocking<MPI_File_iwrite_all>, nonblocking<MPI_File_iread_all>},
    {"SplitAll", kIndividual, split<MPI_File_write_all_begin, MPI_File_write_all_end>,
     split<MPI_File_read_all_begin, MPI_File_read_all_end>},
    {"Shared", kShared, kBlocking<MPI_File_write_shared>, kBlocking<MPI_File_read_shared>},
    {"NonblockingShared", kShared, nonblocking<MPI_File_iwrite_shared>, nonblocking<MPI_File_iread_shared>},
    {"Ordered", kOrdered, kBlocking<MPI_File_write_ordered>, kBlocking<MPI_File_read_ordered>},
    {"SplitOrdered", kOrdered, split<MPI_File_write_ordered_begin, MPI_File_write_ordered_end>,
     split<MPI_File_read_ordered_begin, MPI_File_read_ordered_end>},
};

inline constexpr int kInt = sizeof(int);

class WayTest : public testing::TestWithParam<Way> {
 protected:
  static bool uses_shared_pointer() { return GetParam().positioning >= kShared; }

  // The ranks transfer consecutive pieces of the view, whose etype is MPI_INT, from offset `first` on.
  static int transfer_with(Call call, File& file, MPI_Offset first, std::span<char> piece, MPI_Status* status) {
    const int count = piece.size() / kInt;
    const MPI_Offset offset = first + my_rank() * count;
    if (GetParam().positioning == kIndividual) ok(MPI_File_seek(file, offset, MPI_SEEK_SET));
    if (uses_shared_pointer()) ok(MPI_File_seek_shared(file, first, MPI_SEEK_SET));
    int code = MPI_SUCCESS;
    const auto transfer = [&] { code = call(file, offset, piece.data(), count, MPI_INT, status); };
    GetParam().positioning == kShared ? in_rank_order(transfer) : transfer();
    barrier();
    return code;
  }
};

}  // namespace pmembb::test
