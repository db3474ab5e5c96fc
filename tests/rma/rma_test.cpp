// The ways to reach another node, in a real job of four ranks. Ranks 0 and 1 share a pool, and so a node.

#include <gtest/gtest.h>

#include "logstore/log/file_log.hpp"
#include "ompi/open_mpi.hpp"
#include "ompi/progress_hook.hpp"
#include "rma/cluster.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

Communicator world() { return Communicator::split(MPI_COMM_WORLD); }

TEST(Communicator, BroadcastsAndGathersTextsOfAnyLength) {
  const Communicator comm = world();
  std::string text = comm.rank() == 2 ? std::string(100'000, 'x') : "other";
  comm.broadcast(text, 2);
  EXPECT_EQ(text, std::string(100'000, 'x'));
  EXPECT_EQ(comm.gather(std::string(comm.rank(), static_cast<char>('0' + comm.rank()))),
            comm.rank() == 0 ? "122333" : "");
}

TEST(Communicator, GivesEveryRankTheLowestRanksFailure) {
  const Communicator comm = world();
  EXPECT_NO_THROW(comm.share_failure(std::nullopt));
  const auto own = comm.rank() >= 2 ? std::optional(Error(Cause::kQuota, "rank {}", comm.rank())) : std::nullopt;
  const auto shared = failure_of([&] { comm.share_failure(own); });
  ASSERT_TRUE(shared);
  EXPECT_EQ(shared->cause(), Cause::kQuota);
  EXPECT_STREQ(shared->what(), "rank 2");
}

TEST(Communicator, LeavesThoseOutsideASplitAlone) {
  const int rank = world().rank();
  const Communicator part = Communicator::split(MPI_COMM_WORLD, rank != 1);
  EXPECT_EQ(part.size(), rank == 1 ? 1 : 3);
  EXPECT_EQ(part.rank(), std::max(rank - 1, 0));
}

TEST(Mailbox, HandlesMessagesInOrderAndAllBeforeItIsQuiet) {
  Mailbox mailbox(world(), open_mpi::library().completed);
  const ProgressHook hook(&mailbox);
  std::string received;
  mailbox.on(Mailbox::kHolderCall,
             [&](std::string_view message) { return std::to_string(received.append(message).size()); });
  const int next = (world().rank() + 1) % 4;
  const std::string longest(Mailbox::kLongestMessage, 'b');
  mailbox.post(next, Mailbox::kHolderCall, "a");
  mailbox.post(next, Mailbox::kHolderCall, longest);
  std::string reply(4, ' ');
  MPI_Request call = mailbox.call(next, Mailbox::kHolderCall, "c", reply.data(), reply.size());
  MPI_Wait(&call, MPI_STATUS_IGNORE);
  EXPECT_EQ(reply, "8194");
  mailbox.post(next, Mailbox::kHolderCall, "d");
  mailbox.quiesce();
  EXPECT_EQ(received, "a" + longest + "cd");
}

class ClusterTest : public testing::TestWithParam<Cluster::Rdma> {
 protected:
  ClusterTest() { cluster_.connect(cluster_.world()); }

  PoolOptions options() const {
    std::string folder = scratch_.path();
    uint64_t job = random_word();
    world().broadcast(folder);
    world().broadcast(job);
    return {.path = rank_ < 2 ? folder : scratch_.path(), .size = (rank_ == 3 ? 2 : 1) * kMiB, .job = job};
  }

  // One of the program's messages, as the adapter's hook sends it.
  void message(int from, int to) {
    if (rank_ == from) cluster_.precede_message([&] { return to; });
    if (rank_ == from) MPI_Send(nullptr, 0, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    if (rank_ == to) MPI_Recv(nullptr, 0, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank_ == to) cluster_.mailbox()->poll(true);
  }

  const int rank_ = world().rank();
  const Scratch scratch_;
  Pool pool_{options()};
  Cluster cluster_{world(), pool_, open_mpi::library(), GetParam()};
  const ProgressHook hook_{cluster_.mailbox()};
};

TEST_P(ClusterTest, ANodeIsAPool) {
  EXPECT_EQ(cluster_.transport_name(), GetParam() == Cluster::Rdma::kNever ? "messages" : "software");
  EXPECT_EQ(cluster_.node(), std::max(rank_ - 1, 0));
  EXPECT_EQ(cluster_.ranks_on(0), (std::vector{0, 1}));
  EXPECT_EQ(cluster_.directory().node_with(pool_.id()), cluster_.node());
  EXPECT_EQ(cluster_.directory().node_with(~pool_.id()), std::nullopt);
  EXPECT_EQ(cluster_.pool_of(rank_), nullptr);
  EXPECT_EQ((rank_ == 3 ? pool_.geometry() : cluster_.pool_of(3)->geometry()).size, 2 * kMiB);
}

TEST_P(ClusterTest, ReadsAnotherPoolInMoreReadsThanCanBeUnderWay) {
  constexpr size_t kReads = 600, kSize = 33;
  const auto bytes_of_node = [](uint32_t node) { return Dice(node).bytes(kReads * kSize); };
  std::array<uint64_t, 3> tokens{};
  if (cluster_.leads_node()) {
    FileLog log = FileLog::find_or_create(pool_, {}, "file", 0).value();
    bytes_of_node(cluster_.node()).copy(reinterpret_cast<char*>(log.next_segment()->payload()), kReads * kSize);
    tokens.at(cluster_.node()) = log.token();
  }
  cluster_.world().reduce(tokens, MPI_MAX);
  const int other = (rank_ + 2) % 4;
  RemotePool& pool = *cluster_.pool_of(other);
  std::string bytes(kReads * kSize, '\0');
  for (size_t at = 0; at < bytes.size(); at += kSize) {
    pool.get(tokens.at(cluster_.node_of(other)), pool.geometry().payload(0) + at, &bytes[at], kSize);
  }
  pool.wait();
  EXPECT_TRUE(bytes == bytes_of_node(cluster_.node_of(other)));
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_P(ClusterTest, AdditionsFromAllRanksAreAtomicWithoutAnAgent) {
  constexpr uint64_t kEach = 100;
  const LogOffset pointer = Geometry::kCells + offsetof(Cell, pointer);
  pool_.at<Cell>(Geometry::kCells).job = pool_.job();
  MPI_Barrier(MPI_COMM_WORLD);
  uint64_t sum_of_old_values = 0;
  for (uint64_t i = 0; i < kEach; ++i) sum_of_old_values += cluster_.add_to_cell(3, pointer, 1);
  cluster_.world().reduce({&sum_of_old_values, 1}, MPI_SUM);
  EXPECT_EQ(sum_of_old_values, 4 * kEach * (4 * kEach - 1) / 2);
}

TEST_P(ClusterTest, AChainOfMessagesCarriesTheClockAndTheChanges) {
  const uint64_t changes = pool_.state().remote_changes;
  Stamp written = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_ == 0) {
    pool_.clock().raise(pool_.clock().now() + 3600 * kSecond);
    written = pool_.clock().stamp();
    pool_.state().local_changes.add(1);
  }
  message(0, 2);
  message(2, 3);
  const Stamp later = pool_.clock().now();
  const uint64_t later_changes = pool_.state().remote_changes;
  cluster_.world().broadcast(written);
  if (rank_ < 2) return;
  EXPECT_GT(later, written);
  EXPECT_GT(later_changes, changes);
}

TEST_P(ClusterTest, AJobThatHasWrittenNothingSendsNothingAhead) {
  cluster_.precede_message([] { return ADD_FAILURE() << "the peer was asked for", 3; });
}

INSTANTIATE_TEST_SUITE_P(Transports, ClusterTest, testing::Values(Cluster::Rdma::kNever, Cluster::Rdma::kIfPossible));

TEST(Cluster, SaysWhyItCannotHaveTheRdmaThatIsRequired) {
  const Scratch scratch;
  Pool pool(volatile_pool(scratch.path()));
  const auto failure = failure_of([&] { Cluster(world(), pool, open_mpi::library(), Cluster::Rdma::kRequired); });
  ASSERT_TRUE(failure);
  EXPECT_NE(std::string(failure->what()).find("has no active RDMA device"), std::string::npos) << failure->what();
}

}  // namespace
}  // namespace pmembb

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  MPI_Init(nullptr, nullptr);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
