// Opening, naming, sizing and deleting files; their hints, errors and error handlers.
#include <fcntl.h>
#include <linux/capability.h>
#include <malloc.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

int open_error(const std::string& path, int amode, const Hints& hints = {}) {
  MPI_File file = MPI_FILE_NULL;
  const int code = MPI_File_open(MPI_COMM_WORLD, path.c_str(), amode, Info(hints), &file);
  if (code == MPI_SUCCESS) MPI_File_close(&file);
  return class_of(code);
}

TEST(Open, RefusesContradictoryAccessModes) {
  for (const int amode :
       {0, MPI_MODE_CREATE, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_MODE_RDONLY | MPI_MODE_EXCL,
        MPI_MODE_RDONLY | MPI_MODE_WRONLY, kCreate | MPI_MODE_WRONLY, kCreate | MPI_MODE_SEQUENTIAL}) {
    EXPECT_EQ(open_error(test_path(), amode), MPI_ERR_AMODE) << "amode " << amode;
  }
  expect_absent_after_job(test_path());
}

TEST(Open, ReportsTheStandardErrorClasses) {
  EXPECT_EQ(open_error(test_path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(open_error(test_path(), MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(open_error(test_path() + "/missing/folder", kCreate), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(open_error(test_path(std::string(300, 'n')), kCreate), MPI_ERR_BAD_FILE);
  EXPECT_EQ(open_error(fs::current_path(), MPI_MODE_RDWR), MPI_ERR_BAD_FILE);
  EXPECT_EQ(open_error(test_path(), kCreate | MPI_MODE_EXCL), MPI_SUCCESS);
  EXPECT_EQ(open_error(test_path(), kCreate | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
}

TEST(Open, ObeysPermissions) {
  create_file(test_path(), "data");
  on_rank(0, [] { fs::permissions(test_path(), fs::perms::owner_read); });
  // Root gives up its right to write to any file, for this thread.
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> rights{};
  ASSERT_EQ(syscall(SYS_capget, &header, rights.data()), 0);
  auto fewer = rights;
  fewer[0].effective &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
  ASSERT_EQ(syscall(SYS_capset, &header, fewer.data()), 0);
  EXPECT_EQ(open_error(test_path(), MPI_MODE_RDWR), MPI_ERR_ACCESS);
  ASSERT_EQ(syscall(SYS_capset, &header, rights.data()), 0);
  expect_content(test_path(), "data");
}

TEST(Open, KeepsWhatAnExistingFileHolds) {
  Bytes content = noise(1, 20'000);
  on_rank(0, [&] { write_real_file(test_path(), 0, content); });
  File file(test_path(), kCreate | MPI_MODE_UNIQUE_OPEN);
  on_rank(last_rank(), [&] { file.write(9000, "patch"); });
  overwrite(content, 9000, "patch");
  EXPECT_TRUE(same(file.read_all(0, 30'000), content));
  file.close();
  expect_content(test_path(), content);
}

TEST(Open, TakesNamesOfAnyShape) {
  const std::string deep = test_path() + "/" + std::string(150, 'd') + "/" + std::string(150, 'e');
  on_rank(0, [&] { fs::create_directories(deep); });
  for (const std::string& name : {deep + "/file", {"x"}, {"a:b"}, test_path(" é \"%s\"")}) {
    create_file(name, noise(1, 6000));
    expect_content(fs::absolute(name), noise(1, 6000));
  }
}

TEST(Open, DropsAFileSystemPrefix) {
  create_file("ufs:" + test_path(), noise(1, 6000));
  expect_content(test_path(), noise(1, 6000));
  create_file(test_path("-deleted"), "data");
  on_rank(0, [] { ok(MPI_File_delete(("ufs:" + test_path("-deleted")).c_str(), MPI_INFO_NULL)); });
  expect_absent_after_job(test_path("-deleted"));
}

TEST(Open, RemembersAccessModeAndGroup) {
  const File file(test_path(), kCreate | MPI_MODE_APPEND);
  int amode = 0;
  ok(MPI_File_get_amode(file, &amode));
  EXPECT_EQ(amode, kCreate | MPI_MODE_APPEND);
  MPI_Group group = MPI_GROUP_NULL;
  ok(MPI_File_get_group(file, &group));
  int rank = -1;
  MPI_Group_rank(group, &rank);
  EXPECT_EQ(rank, my_rank());
  MPI_Group_free(&group);
  EXPECT_EQ(MPI_File_f2c(MPI_File_c2f(file)), MPI_File{file});
}

struct Resources {
  std::ptrdiff_t descriptors = std::distance(fs::directory_iterator("/proc/self/fd"), {});
  std::ptrdiff_t mappings = std::ranges::count(read_real_file("/proc/self/maps"), '\n');
#if __GLIBC_PREREQ(2, 33)
  std::size_t heap = mallinfo2().uordblks;
#else
  std::size_t heap = mallinfo().uordblks;
#endif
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
      File file(test_path(), kCreate, comm);
      file.set_view(0, MPI_BYTE, comb(1, 2));
      if (i % 200 == 0) file.write(my_rank(), "x");
    }
  };
  cycle(MPI_COMM_WORLD, 3);
  const Resources before;
  cycle(MPI_COMM_WORLD, 40);
  on_rank(last_rank(), [&] { cycle(MPI_COMM_SELF, 2000); });
  const Resources after;
  // The slack is for what Open MPI and the allocator set up on demand; a leak in each cycle is well beyond it.
  EXPECT_LE(after.descriptors, before.descriptors + 8);
  EXPECT_LE(after.mappings, before.mappings + 16);
  EXPECT_LE(after.heap, before.heap + 128 * 1024);
  EXPECT_LE(after.free_communicator, before.free_communicator + 2);
}

TEST(Close, IsImpliedByFinalize) {
  const Bytes content = noise(1, 10'000 * rank_count());
  MPI_File file = MPI_FILE_NULL;
  ok(MPI_File_open(MPI_COMM_WORLD, test_path().c_str(), kCreate, MPI_INFO_NULL, &file));
  ok(MPI_File_write_at(file, my_rank() * 10'000, &content[my_rank() * 10'000], 10'000, MPI_BYTE, MPI_STATUS_IGNORE));
  expect_after_job(test_path(), content);
}

TEST(Close, WorksInACallbackOfFinalize) {
  const auto write_and_close = [](MPI_Comm, int, void* attribute, void*) {
    auto* file = static_cast<File*>(attribute);
    file->write_all(my_rank() * 10'000, noise(1, 10'000, my_rank() * 10'000));
    delete file;
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, write_and_close, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, new File(test_path()));
  expect_after_job(test_path(), noise(1, 10'000 * rank_count()));
}

TEST(Delete, RemovesTheFileAndItsPendingData) {
  EXPECT_EQ(class_of(MPI_File_delete(test_path().c_str(), MPI_INFO_NULL)), MPI_ERR_NO_SUCH_FILE);
  barrier();
  create_file(test_path(), noise(1, 50'000));
  on_rank(0, [] { ok(MPI_File_delete(test_path().c_str(), MPI_INFO_NULL)); });
  EXPECT_EQ(open_error(test_path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  File file(test_path());
  on_rank(0, [&] { file.write(20'000, "new"); });
  file.close();
  expect_content(test_path(), zeros(20'000) + "new");
}

TEST(Delete, OnCloseLeavesNothing) {
  File file(test_path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
  file.write(my_rank() * 9000, noise(my_rank(), 9000));
  barrier();
  EXPECT_TRUE(same(file.read(next_rank() * 9000, 9000), noise(next_rank(), 9000)));
  file.close();
  barrier();
  EXPECT_FALSE(fs::exists(test_path()));
  expect_absent_after_job(test_path());
}

TEST(Size, ShrinksForGoodAndGrowsWithZeros) {
  const Bytes content = noise(1, 40'000);
  File file(test_path());
  file.interleave(700);
  file.write(0, share_of(content, 700));
  for (const int size : {15'001, 30'000}) {
    barrier();
    ok(MPI_File_set_size(file, size));
    EXPECT_EQ(file.size(), size);
  }
  EXPECT_EQ(class_of(MPI_File_set_size(file, -1)), MPI_ERR_ARG);
  file.close();
  expect_content(test_path(), content.substr(0, 15'001) + zeros(14'999));
}

TEST(Size, AfterPreallocationIsTheSameEverywhereAndNeverSmaller) {
  File file(test_path());
  on_rank(last_rank(), [&] { file.write(5000, "kept"); });
  for (const auto& [request, size] : {std::pair{100, 5004}, {70'000, 70'000}, {6000, 70'000}, {0, 70'000}}) {
    ok(MPI_File_preallocate(file, request));
    barrier();
    EXPECT_EQ(file.size(), size);
    barrier();
  }
  EXPECT_EQ(file.read(5000, 4), "kept");
  file.close();
  expect_content(test_path(), zeros(5000) + "kept" + zeros(70'000 - 5004));
}

TEST(Size, OfAFileOpenForReadingCannotChange) {
  create_file(test_path(), "data");
  File file(test_path(), MPI_MODE_RDONLY);
  EXPECT_NE(MPI_File_set_size(file, 1), MPI_SUCCESS);
  EXPECT_NE(MPI_File_preallocate(file, 100), MPI_SUCCESS);
  file.close();
  expect_content(test_path(), "data");
}

int handled_class = MPI_SUCCESS;
void remember_error(MPI_File* /*file*/, int* code, ...) { handled_class = class_of(*code); }

TEST(ErrorHandler, IsInheritedFromTheNullFileAndCalled) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  ok(MPI_File_create_errhandler(remember_error, &handler));
  ok(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
  EXPECT_EQ(open_error(test_path(), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(handled_class, MPI_ERR_NO_SUCH_FILE);

  const File file(test_path(), MPI_MODE_CREATE | MPI_MODE_WRONLY);
  ok(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
  MPI_Errhandler inherited = MPI_ERRHANDLER_NULL;
  ok(MPI_File_get_errhandler(file, &inherited));
  EXPECT_EQ(inherited, handler);
  char byte = 0;
  EXPECT_NE(MPI_File_read(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_EQ(handled_class, MPI_ERR_ACCESS);
  ok(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
  EXPECT_EQ(handled_class, MPI_ERR_QUOTA);
  MPI_Errhandler_free(&inherited);
  MPI_Errhandler_free(&handler);
}

TEST(Hints, AreTheDefaultsAfterAnOpenWithNone) {
  const File file(test_path());
  EXPECT_EQ(file.hint("pmembb_drain"), job_drain_mode());
  EXPECT_EQ(file.hint("pmembb_consistency"), "strict");
  EXPECT_EQ(file.hint("pmembb_enable"), "true");
  EXPECT_EQ(file.hint("pmembb_medium"), "tmpfs");
  EXPECT_EQ(file.hint("pmembb_pending_bytes"), "0");
  EXPECT_EQ(file.hint("pmembb_status"), "ok");
  EXPECT_NE(file.hint("pmembb_transport"), "");
  EXPECT_NE(file.hint("romio_visibility_immediate"), "false") << "HDF5 would refuse independent writes";
}

TEST(Hints, ChangeThroughSetInfoAndSetViewButCommandsAreNotEchoed) {
  File file(test_path(), kCreate, MPI_COMM_WORLD, {{"pmembb_drain", " Manual "}});
  EXPECT_EQ(file.hint("pmembb_drain"), "manual");
  file.set_hints({{"pmembb_drain", "BACKGROUND"}});
  EXPECT_EQ(file.hint("pmembb_drain"), "background");
  ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", Info(Hints{{"pmembb_drain", "sync"}})));
  EXPECT_EQ(file.hint("pmembb_drain"), "sync");
  file.set_hints({{"pmembb_flush", "wait"}});
  EXPECT_EQ(file.hint("pmembb_flush"), "");
}

TEST(Hints, OfAClosedFileAreNotThoseOfTheNext) {
  const std::string path = test_path();
  File first(path, kCreate, MPI_COMM_WORLD, {{"cb_nodes", "1"}, {"foreign", "1"}, {"pmembb_consistency", "mpi"}});
  first.set_hints({{"filename", "other"}, {"pmembb_drain_rate", "1G"}, {"late", "1"}});
  EXPECT_EQ(first.hint("filename"), path);
  first.close();

  File next(path);
  const File beside(test_path("beside"));
  EXPECT_EQ(next.hint("filename"), path);
  EXPECT_EQ(beside.hint("filename"), test_path("beside"));
  for (const char* key : {"cb_nodes", "foreign", "late"}) EXPECT_EQ(next.hint(key), "") << key;
  EXPECT_EQ(next.hint("pmembb_drain_rate"), "none");
  next.set_hints({{"pmembb_consistency", "mpi"}});
  EXPECT_EQ(next.hint("pmembb_consistency"), "mpi");
  EXPECT_EQ(beside.hint("pmembb_consistency"), "strict");
}

TEST(Hints, OfTheStandardAreNeverErrors) {
  const File file(test_path(), kCreate, MPI_COMM_WORLD,
                  {{"file_perm", "0600"}, {"cb_buffer_size", "65536"}, {"cb_nodes", "many"}, {"striping_unit", "-1"}});
  EXPECT_EQ(file.hint("cb_buffer_size"), "65536");
  EXPECT_EQ(fs::status(test_path()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Hints, ThatAreBadOrDifferFailOnEveryRank) {
  EXPECT_EQ(open_error(test_path(), kCreate, {{"pmembb_drain", "sometimes"}}), MPI_ERR_INFO_VALUE);
  if (rank_count() == 1) return;
  EXPECT_EQ(open_error(test_path(), kCreate, {{"pmembb_drain", my_rank() == 1 ? "manual" : "sync"}}), MPI_ERR_NOT_SAME);
  EXPECT_NE(open_error(test_path(), kCreate, {{"pmembb_drain", my_rank() == 1 ? "sometimes" : "sync"}}), MPI_SUCCESS);
}

TEST(StockComponent, TakesAFileWithPmembbDisabled) {
  File file(test_path(), kCreate, MPI_COMM_WORLD, {{"pmembb_enable", "false"}});
  EXPECT_EQ(file.hint("pmembb_medium"), "");
  file.write(my_rank() * 9000, noise(1, 9000, my_rank() * 9000));
  barrier();
  EXPECT_TRUE(same(read_real_file(test_path()), noise(1, 9000 * rank_count())));
  file.close();
  expect_content(test_path(), noise(1, 9000 * rank_count()));
}

TEST(StockComponent, TakesDevNull) {
  File file("/dev/null", MPI_MODE_WRONLY);
  EXPECT_EQ(file.hint("pmembb_medium"), "");
  file.write(my_rank() * 9000, noise(1, 9000));
}

TEST(StockComponent, TakesAPipe) {
  const std::string path = test_path(std::to_string(my_rank()));
  EXPECT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int reader = open(path.c_str(), O_RDWR | O_NONBLOCK);
  // The stock components cannot seek in a pipe, so all that they offer is to open it.
  EXPECT_EQ(File(path, MPI_MODE_WRONLY, MPI_COMM_SELF).hint("pmembb_medium"), "");
  close(reader);
}

}  // namespace
}  // namespace pmembb::test
