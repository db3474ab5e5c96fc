// The agents' channel, over this machine's loopback interface: what it serves, and whom it turns away.

#include "rma/channel.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <future>

#include "base/bytes.hpp"
#include "rma/channel_server.hpp"
#include "rma/port.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

using testing::HasSubstr;

class ChannelTest : public testing::Test, public ChannelServer::Service {
 protected:
  static constexpr Directory::Key kKey{0x1234, 0x5678};

  // The server's threads call this object, so they must end before its destructors begin.
  void TearDown() override { server_.reset(); }

  AccessedBytes access(const PoolAccess& access) override { return serve_access(pool_, access); }
  std::string nic_address() override { return ""; }
  std::string call(uint64_t /*client*/, std::string_view request) override {
    if (request == "wait") released_.get_future().wait();
    return {request.rbegin(), request.rend()};
  }
  void part_with(uint64_t /*client*/) override { ++partings_; }
  bool tick() override { return false; }

  Directory directory(uint32_t own_node, const Directory::Key& key = kKey) const {
    NodeRecord client = record_;
    client.pool = ~record_.pool;
    return {{record_, client}, {.own_node = own_node, .key = key}, ""};
  }

  // A log whose one segment begins with `text`.
  std::pair<FileLog, LogOffset> log_with(const std::string& text, uint64_t inode) {
    FileLog log = FileLog::find_or_create(pool_, {inode}, "file", 0).value();
    const Segment segment = log.next_segment().value();
    text.copy(reinterpret_cast<char*>(segment.payload()), text.size());
    return {log, pool_.geometry().payload(segment.index())};
  }

  std::string read(uint64_t token, LogOffset offset, size_t size) const {
    std::string bytes(size, '?');
    channel_.pool_of(0)->get(token, offset, bytes.data(), size);
    channel_.pool_of(0)->wait();
    return bytes;
  }

  Descriptor connect_by_hand(const char* host = "127.0.0.1") const {
    Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address = socket_address(inet_addr(host), record_.port);
    EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    return socket;
  }

  // All that the server sends until it hangs up.
  static std::string hear_out(const Descriptor& socket, const std::string& said) {
    send(socket.get(), said.data(), said.size(), MSG_NOSIGNAL);
    std::string heard;
    for (char byte = 0; recv(socket.get(), &byte, 1, 0) == 1;) heard += byte;
    return heard;
  }

  std::string greeting() const { return pack(Greeting::to(client_directory_, 0)); }

  Scratch scratch_;
  Pool pool_{volatile_pool(scratch_.path(), 8 * kMiB)};
  NodeRecord record_ = NodeRecord::of(pool_);
  const Descriptor reserved_ = reserve_port({.included = {"127.0.0.0/8"}}, record_);
  const Directory server_directory_ = directory(0);
  const Directory client_directory_ = directory(1);
  std::promise<void> released_;
  std::atomic<int> partings_ = 0;
  std::optional<ChannelServer> server_{std::in_place, listen_on_port(record_), server_directory_, *this};
  Channel channel_{client_directory_};
};

TEST_F(ChannelTest, ServesManyReadsAtOnce) {
  const std::string text = Dice(1).bytes(pool_.geometry().segment_size / 2);
  const auto [log, payload] = log_with(text, 1);
  std::vector<std::string> copies(2000, std::string(text.size(), '?'));
  for (std::string& copy : copies) channel_.pool_of(0)->get(log.token(), payload, copy.data(), copy.size());
  channel_.pool_of(0)->wait();
  EXPECT_EQ(std::ranges::count(copies, text), copies.size());
}

TEST_F(ChannelTest, ShowsOnlyTheLogThatAReadNames) {
  const auto [own, own_payload] = log_with("mine", 1);
  const auto [other, other_payload] = log_with("else", 2);
  const Geometry& geometry = pool_.geometry();
  EXPECT_EQ(read(own.token(), own_payload, 4), "mine");
  EXPECT_EQ(read(own.token(), other_payload, 4), std::string(4, '\0'));
  EXPECT_EQ(read(0, other_payload, 4), std::string(4, '\0'));
  EXPECT_EQ(read(own.token(), geometry.file(other.slot()), sizeof(FileEntry)), std::string(sizeof(FileEntry), '\0'));
  EXPECT_EQ(read(own.token(), geometry.entry(0), 2 * sizeof(SegmentEntry)),
            std::string(bytes_of(pool_.segment(0))) + std::string(sizeof(SegmentEntry), '\0'));
}

TEST_F(ChannelTest, RefusesReadsOutsideTheLogs) {
  const auto [log, payload] = log_with("mine", 1);
  const Geometry& geometry = pool_.geometry();
  for (const auto& [offset, size] : std::vector<std::pair<LogOffset, size_t>>{{LogOffset{0}, 8},
                                                                              {geometry.path(0), 8},
                                                                              {payload + 8, geometry.segment_size},
                                                                              {geometry.file(0), 2 * sizeof(FileEntry)},
                                                                              {LogOffset{geometry.size}, 8},
                                                                              {LogOffset{UINT64_MAX - 7}, 16}}) {
    EXPECT_THROW(read(log.token(), offset, size), Error) << static_cast<uint64_t>(offset);
  }
  EXPECT_EQ(read(log.token(), payload, 4), "mine");
}

TEST_F(ChannelTest, AddsOnlyToTheJobsOwnCells) {
  const auto pointer = [&](uint32_t cell) { return pool_.geometry().cell(cell) + offsetof(Cell, pointer); };
  pool_.at<Cell>(pool_.geometry().cell(1)).job = pool_.job();
  EXPECT_EQ(channel_.add(0, pointer(1), 5), 0);
  EXPECT_EQ(channel_.add(0, pointer(1), -2), 5);
  EXPECT_THROW(channel_.add(0, pointer(2), 1), Error);
  EXPECT_THROW(channel_.add(0, pool_.geometry().cell(1), 1), Error);
  EXPECT_THROW(channel_.add(0, pool_.geometry().files, 1), Error);
}

TEST_F(ChannelTest, AnswersReadsDuringALongCallAndTellsOfACallerThatHasGone) {
  const std::string request = Dice(2).bytes(3 * kMiB);
  EXPECT_TRUE(channel_.ask(0, request)() == std::string(request.rbegin(), request.rend()));
  const auto [log, payload] = log_with("mine", 1);
  {
    const Channel caller(client_directory_);
    const Route::Reply reply = caller.ask(0, "wait");
    EXPECT_EQ(read(log.token(), payload, 4), "mine");
    released_.set_value();
    EXPECT_EQ(reply(), "tiaw");
    EXPECT_EQ(partings_, 0);
  }
  while (partings_ == 0) Pool::pause();
}

TEST_F(ChannelTest, ServesNothingWithoutTheKey) {
  const auto [log, payload] = log_with("mine", 1);
  const std::string request = pack(RequestHeader{.access = {log.token(), payload, 4}});
  EXPECT_EQ(hear_out(connect_by_hand(), request), "");
  EXPECT_EQ(hear_out(connect_by_hand(), pack(Greeting::to(directory(1, {kKey[0], kKey[1] + 1}), 0)) + request), "");
  EXPECT_EQ(hear_out(connect_by_hand(), pack(Greeting::to(client_directory_, 1)) + request), "");
}

TEST_F(ChannelTest, ServesNothingOnAnAddressThatTheJobDoesNotUse) {
  EXPECT_EQ(hear_out(connect_by_hand("127.0.0.2"), greeting()), "");
}

TEST_F(ChannelTest, DropsAClientWhoseRequestIsMalformedOrEndless) {
  for (const RequestHeader& header :
       {RequestHeader{0}, RequestHeader{RequestHeader::kGreeting}, RequestHeader{RequestHeader::kAccess, 1},
        RequestHeader{RequestHeader::kCall, UINT32_MAX}}) {
    EXPECT_LE(hear_out(connect_by_hand(), greeting() + pack(header)).size(), sizeof(ReplyHeader));
  }
}

TEST_F(ChannelTest, DropsSilentStrangersAndServesOthersMeanwhile) {
  std::vector<Descriptor> strangers(200);
  std::ranges::generate(strangers, [&] { return connect_by_hand(); });
  EXPECT_EQ(channel_.ask(0, "ab")(), "ba");
  const auto is_dropped = [](const Descriptor& socket) {
    char byte = 0;
    return recv(socket.get(), &byte, 1, MSG_DONTWAIT) == 0;
  };
  EXPECT_GE(std::ranges::count_if(strangers, is_dropped), 200 - 64);
  EXPECT_EQ(hear_out(strangers.back(), "pmem"), "");
}

TEST_F(ChannelTest, NamesTheNodeWhoseAgentHasGoneAndFindsTheNextOne) {
  EXPECT_EQ(channel_.ask(0, "ab")(), "ba");
  server_.reset();
  const auto failure = failure_of([&] { channel_.ask(0, "ab")(); });
  ASSERT_TRUE(failure);
  EXPECT_THAT(failure->what(), HasSubstr("cannot reach pmembb-agent on " + host_name()));
  server_.emplace(listen_on_port(record_), server_directory_, *this);
  EXPECT_EQ(channel_.ask(0, "ab")(), "ba");
}

TEST(Directory, PassesOverAnAddressThatThisHostHasToo) {
  const Directory directory({{.pool = 1, .pool_size = kMiB, .shape = Shape::of(kMiB), .addresses = {7, 1}},
                             {.pool = 2, .pool_size = kMiB, .shape = Shape::of(kMiB), .addresses = {7, 2}}},
                            {}, "");
  EXPECT_THAT(directory.addresses(1), testing::ElementsAre(2));
}

}  // namespace
}  // namespace pmembb
