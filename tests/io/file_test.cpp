// Opening, naming, sizing and deleting files; their hints, errors and error handlers.
#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

int OpenError(const std::string& path, int amode, const Hints& hints = {}) {
  MPI_File file = MPI_FILE_NULL;
  const int code = MPI_File_open(MPI_COMM_WORLD, path.c_str(), amode, Info(hints), &file);
  if (code == MPI_SUCCESS) MPI_File_close(&file);
  return ErrorClass(code);
}

TEST(Open, RefusesContradictoryAccessModes) {
  for (const int amode :
       {0, MPI_MODE_CREATE, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_MODE_RDONLY | MPI_MODE_EXCL,
        MPI_MODE_RDONLY | MPI_MODE_WRONLY, kCreate | MPI_MODE_WRONLY, kCreate | MPI_MODE_SEQUENTIAL}) {
    EXPECT_EQ(OpenError(Path(), amode), MPI_ERR_AMODE) << "amode " << amode;
  }
  ExpectAbsentAfterJob(Path());
}

TEST(Open, ReportsTheStandardErrorClasses) {
  EXPECT_EQ(OpenError(Path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(OpenError(Path(), MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(OpenError(Path() + "/missing/folder", kCreate), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(OpenError(Path(std::string(300, 'n')), kCreate), MPI_ERR_BAD_FILE);
  EXPECT_EQ(OpenError(fs::current_path(), MPI_MODE_RDWR), MPI_ERR_BAD_FILE);
  EXPECT_EQ(OpenError(Path(), kCreate | MPI_MODE_EXCL), MPI_SUCCESS);
  EXPECT_EQ(OpenError(Path(), kCreate | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
}

TEST(Open, ObeysPermissions) {
  if (geteuid() == 0) GTEST_SKIP() << "root may write to any file";
  CreateFile(Path(), "data");
  OnRank(0, [] { fs::permissions(Path(), fs::perms::owner_read); });
  EXPECT_EQ(OpenError(Path(), MPI_MODE_RDWR), MPI_ERR_ACCESS);
  ExpectContent(Path(), "data");
}

TEST(Open, KeepsWhatAnExistingFileHolds) {
  Bytes content = Pattern(1, 20'000);
  OnRank(0, [&] { WriteRealFile(Path(), 0, content); });
  File file(Path(), kCreate | MPI_MODE_UNIQUE_OPEN);
  OnRank(LastRank(), [&] { file.Write(9000, "patch"); });
  Overwrite(content, 9000, "patch");
  EXPECT_TRUE(Same(file.ReadAll(0, 30'000), content));
  file.Close();
  ExpectContent(Path(), content);
}

TEST(Open, TakesNamesOfAnyShape) {
  const std::string deep = Path() + "/" + std::string(150, 'd') + "/" + std::string(150, 'e');
  OnRank(0, [&] { fs::create_directories(deep); });
  for (const std::string& name : {deep + "/file", {"x"}, {"a:b"}, Path(" é \"%s\"")}) {
    CreateFile(name, Pattern(1, 6000));
    ExpectContent(fs::absolute(name), Pattern(1, 6000));
  }
}

TEST(Open, DropsAFileSystemPrefix) {
  CreateFile("ufs:" + Path(), Pattern(1, 6000));
  ExpectContent(Path(), Pattern(1, 6000));
  CreateFile(Path("-deleted"), "data");
  OnRank(0, [] { Ok(MPI_File_delete(("ufs:" + Path("-deleted")).c_str(), MPI_INFO_NULL)); });
  ExpectAbsentAfterJob(Path("-deleted"));
}

TEST(Open, RemembersAccessModeAndGroup) {
  const File file(Path(), kCreate | MPI_MODE_APPEND);
  int amode = 0;
  Ok(MPI_File_get_amode(file, &amode));
  EXPECT_EQ(amode, kCreate | MPI_MODE_APPEND);
  MPI_Group group = MPI_GROUP_NULL;
  Ok(MPI_File_get_group(file, &group));
  int rank = -1;
  MPI_Group_rank(group, &rank);
  EXPECT_EQ(rank, Rank());
  MPI_Group_free(&group);
  EXPECT_EQ(MPI_File_f2c(MPI_File_c2f(file)), MPI_File{file});
}

struct Resources {
  std::ptrdiff_t descriptors = std::distance(fs::directory_iterator("/proc/self/fd"), {});
  std::ptrdiff_t mappings = std::ranges::count(ReadRealFile("/proc/self/maps"), '\n');
  std::size_t heap = mallinfo2().uordblks;
  int free_communicator = [] {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    const int number = MPI_Comm_c2f(comm);
    MPI_Comm_free(&comm);
    return number;
  }();
};

TEST(Open, ThousandsOfTimesLeaksNothing) {
  const auto cycle = [](MPI_Comm comm, int times) {
    for (int i = 0; i < times; ++i) {
      File file(Path(), kCreate, comm);
      file.SetView(0, MPI_BYTE, Comb(1, 2));
      if (i % 200 == 0) file.Write(Rank(), "x");
    }
  };
  cycle(MPI_COMM_WORLD, 3);
  const Resources before;
  cycle(MPI_COMM_WORLD, 40);
  OnRank(LastRank(), [&] { cycle(MPI_COMM_SELF, 2000); });
  const Resources after;
  // The slack is for what Open MPI and the allocator set up on demand; a leak in each cycle is well beyond it.
  EXPECT_LE(after.descriptors, before.descriptors + 8);
  EXPECT_LE(after.mappings, before.mappings + 16);
  EXPECT_LE(after.heap, before.heap + 128 * 1024);
  EXPECT_LE(after.free_communicator, before.free_communicator + 2);
}

TEST(Close, IsImpliedByFinalize) {
  const Bytes content = Pattern(1, 10'000 * Ranks());
  MPI_File file = MPI_FILE_NULL;
  Ok(MPI_File_open(MPI_COMM_WORLD, Path().c_str(), kCreate, MPI_INFO_NULL, &file));
  Ok(MPI_File_write_at(file, Rank() * 10'000, &content[Rank() * 10'000], 10'000, MPI_BYTE, MPI_STATUS_IGNORE));
  ExpectAfterJob(Path(), content);
}

TEST(Close, WorksInACallbackOfFinalize) {
  const auto write_and_close = [](MPI_Comm, int, void* attribute, void*) {
    auto* file = static_cast<File*>(attribute);
    file->WriteAll(Rank() * 10'000, Pattern(1, 10'000, Rank() * 10'000));
    delete file;
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, write_and_close, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, new File(Path()));
  ExpectAfterJob(Path(), Pattern(1, 10'000 * Ranks()));
}

TEST(Delete, RemovesTheFileAndItsPendingData) {
  EXPECT_EQ(ErrorClass(MPI_File_delete(Path().c_str(), MPI_INFO_NULL)), MPI_ERR_NO_SUCH_FILE);
  Barrier();
  CreateFile(Path(), Pattern(1, 50'000));
  OnRank(0, [] { Ok(MPI_File_delete(Path().c_str(), MPI_INFO_NULL)); });
  EXPECT_EQ(OpenError(Path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  File file(Path());
  OnRank(0, [&] { file.Write(20'000, "new"); });
  file.Close();
  ExpectContent(Path(), Zeros(20'000) + "new");
}

TEST(Delete, OnCloseLeavesNothing) {
  File file(Path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
  file.Write(Rank() * 9000, Pattern(Rank(), 9000));
  Barrier();
  EXPECT_TRUE(Same(file.Read(NextRank() * 9000, 9000), Pattern(NextRank(), 9000)));
  file.Close();
  Barrier();
  EXPECT_FALSE(fs::exists(Path()));
  ExpectAbsentAfterJob(Path());
}

TEST(Size, ShrinksForGoodAndGrowsWithZeros) {
  const Bytes content = Pattern(1, 40'000);
  File file(Path());
  file.Interleave(700);
  file.Write(0, Share(content, 700));
  for (const int size : {15'001, 30'000}) {
    Barrier();
    Ok(MPI_File_set_size(file, size));
    EXPECT_EQ(file.Size(), size);
  }
  EXPECT_EQ(ErrorClass(MPI_File_set_size(file, -1)), MPI_ERR_ARG);
  file.Close();
  ExpectContent(Path(), content.substr(0, 15'001) + Zeros(14'999));
}

TEST(Size, AfterPreallocationIsTheSameEverywhereAndNeverSmaller) {
  File file(Path());
  OnRank(LastRank(), [&] { file.Write(5000, "kept"); });
  for (const auto& [request, size] : {std::pair{100, 5004}, {70'000, 70'000}, {6000, 70'000}, {0, 70'000}}) {
    Ok(MPI_File_preallocate(file, request));
    Barrier();
    EXPECT_EQ(file.Size(), size);
    Barrier();
  }
  EXPECT_EQ(file.Read(5000, 4), "kept");
  file.Close();
  ExpectContent(Path(), Zeros(5000) + "kept" + Zeros(70'000 - 5004));
}

TEST(Size, OfAFileOpenForReadingCannotChange) {
  CreateFile(Path(), "data");
  File file(Path(), MPI_MODE_RDONLY);
  EXPECT_NE(MPI_File_set_size(file, 1), MPI_SUCCESS);
  EXPECT_NE(MPI_File_preallocate(file, 100), MPI_SUCCESS);
  file.Close();
  ExpectContent(Path(), "data");
}

int handled_class = MPI_SUCCESS;
void RememberError(MPI_File* /*file*/, int* code, ...) { handled_class = ErrorClass(*code); }

TEST(ErrorHandler, IsInheritedFromTheNullFileAndCalled) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  Ok(MPI_File_create_errhandler(RememberError, &handler));
  Ok(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
  EXPECT_EQ(OpenError(Path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(handled_class, MPI_ERR_NO_SUCH_FILE);

  const File file(Path(), MPI_MODE_CREATE | MPI_MODE_WRONLY);
  Ok(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
  MPI_Errhandler inherited = MPI_ERRHANDLER_NULL;
  Ok(MPI_File_get_errhandler(file, &inherited));
  EXPECT_EQ(inherited, handler);
  char byte = 0;
  EXPECT_NE(MPI_File_read(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_EQ(handled_class, MPI_ERR_ACCESS);
  Ok(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
  EXPECT_EQ(handled_class, MPI_ERR_QUOTA);
  MPI_Errhandler_free(&inherited);
  MPI_Errhandler_free(&handler);
}

TEST(Hints, AreTheDefaultsAfterAnOpenWithNone) {
  const File file(Path());
  EXPECT_EQ(file.Hint("pmembb_drain"), JobDrainMode());
  EXPECT_EQ(file.Hint("pmembb_consistency"), "strict");
  EXPECT_EQ(file.Hint("pmembb_enable"), "true");
  EXPECT_EQ(file.Hint("pmembb_medium"), "tmpfs");
  EXPECT_EQ(file.Hint("pmembb_pending_bytes"), "0");
  EXPECT_EQ(file.Hint("pmembb_status"), "ok");
  EXPECT_NE(file.Hint("pmembb_transport"), "");
  EXPECT_NE(file.Hint("romio_visibility_immediate"), "false") << "HDF5 would refuse independent writes";
}

TEST(Hints, ChangeThroughSetInfoAndSetViewButCommandsAreNotEchoed) {
  File file(Path(), kCreate, MPI_COMM_WORLD, {{"pmembb_drain", " Manual "}});
  EXPECT_EQ(file.Hint("pmembb_drain"), "manual");
  file.SetHints({{"pmembb_drain", "BACKGROUND"}});
  EXPECT_EQ(file.Hint("pmembb_drain"), "background");
  Ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", Info(Hints{{"pmembb_drain", "sync"}})));
  EXPECT_EQ(file.Hint("pmembb_drain"), "sync");
  file.SetHints({{"pmembb_flush", "wait"}});
  EXPECT_EQ(file.Hint("pmembb_flush"), "");
}

TEST(Hints, OfTheStandardAreNeverErrors) {
  const File file(Path(), kCreate, MPI_COMM_WORLD,
                  {{"file_perm", "0600"}, {"cb_buffer_size", "65536"}, {"cb_nodes", "many"}, {"striping_unit", "-1"}});
  EXPECT_EQ(file.Hint("cb_buffer_size"), "65536");
  EXPECT_EQ(fs::status(Path()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Hints, ThatAreBadOrDifferFailOnEveryRank) {
  EXPECT_EQ(OpenError(Path(), kCreate, {{"pmembb_drain", "sometimes"}}), MPI_ERR_INFO_VALUE);
  if (Ranks() == 1) return;
  EXPECT_EQ(OpenError(Path(), kCreate, {{"pmembb_drain", Rank() == 1 ? "manual" : "sync"}}), MPI_ERR_NOT_SAME);
  EXPECT_NE(OpenError(Path(), kCreate, {{"pmembb_drain", Rank() == 1 ? "sometimes" : "sync"}}), MPI_SUCCESS);
}

TEST(StockComponent, TakesAFileWithPmembbDisabled) {
  File file(Path(), kCreate, MPI_COMM_WORLD, {{"pmembb_enable", "false"}});
  EXPECT_EQ(file.Hint("pmembb_medium"), "");
  file.Write(Rank() * 9000, Pattern(1, 9000, Rank() * 9000));
  Barrier();
  EXPECT_TRUE(Same(ReadRealFile(Path()), Pattern(1, 9000 * Ranks())));
  file.Close();
  ExpectContent(Path(), Pattern(1, 9000 * Ranks()));
}

TEST(StockComponent, TakesDevNull) {
  File file("/dev/null", MPI_MODE_WRONLY);
  EXPECT_EQ(file.Hint("pmembb_medium"), "");
  file.Write(Rank() * 9000, Pattern(1, 9000));
}

TEST(StockComponent, TakesAPipe) {
  const std::string path = Path(std::to_string(Rank()));
  EXPECT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int reader = open(path.c_str(), O_RDWR | O_NONBLOCK);
  // The stock components cannot seek in a pipe, so all that they offer is to open it.
  EXPECT_EQ(File(path, MPI_MODE_WRONLY, MPI_COMM_SELF).Hint("pmembb_medium"), "");
  close(reader);
}

}  // namespace
}  // namespace pmembb::test
