// Feeds what a client might send to an agent's parser, in pieces of any size, and serves the requests that come out.

#include "base/bytes.hpp"
#include "fcoll/aggregator.hpp"
#include "rma/wire.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

struct FuzzedNode {
  static constexpr std::string_view kSecret = "another log's bytes";

  FuzzedNode() {
    own.next_segment();
    kSecret.copy(reinterpret_cast<char*>(other.next_segment()->payload()), kSecret.size());
    pool.at<Cell>(Geometry::kCells).job = pool.job();
  }

  // No fuzzer would guess a token, so an odd operand stands for the first log's.
  void serve(PoolAccess access) {
    if (access.size != 0 && access.operand % 2 != 0) access.operand = own.token();
    failure_of([&] {
      const AccessedBytes bytes = serve_access(pool, access);
      require(bytes.view().size() == (access.size != 0 ? access.size : sizeof(Word)));
      if (access.operand == other.token()) return;
      require(bytes.view().find(kSecret) == std::string_view::npos);
      require(bytes.view().find(bytes_of(other.entry().token)) == std::string_view::npos);
    });
  }

  Scratch scratch;
  Pool pool{volatile_pool(scratch.path(), kMiB)};
  FileLog own = FileLog::find_or_create(pool, {1}, "own", 0).value();
  FileLog other = FileLog::find_or_create(pool, {2}, std::string(kSecret), 0).value();
};

void unpack_call(std::string_view body) {
  failure_of([&] {
    HolderCall call{};
    HolderId holder{};
    std::string path;
    std::string payload;
    unpack(body, call, holder, path, payload);
    Aggregation aggregation;
    unpack(payload, aggregation.terms, aggregation.holdings);
    require(path.size() + aggregation.holdings.size() * sizeof(Holding) < body.size());
  });
}

void fuzz(std::string_view input) {
  static FuzzedNode node;
  if (input.empty()) return;
  // The first byte says whether the client has the key, and how its bytes are split.
  const auto first = static_cast<uint8_t>(input.front());
  const Greeting greeting{1, 2, {3, 4}};
  const std::string stream = (first % 2 != 0 ? pack(greeting) : "").append(input.substr(1));
  RequestParser parser(greeting);
  failure_of([&] {
    for (std::string_view rest = stream; !rest.empty();) {
      const std::span<char> space = parser.space();
      require(!space.empty() && space.size() <= (parser.greeted() ? 64 * kKiB : sizeof greeting));
      const size_t size = rest.copy(space.data(), std::min<size_t>(space.size(), first / 2 + 1));
      rest.remove_prefix(size);
      const auto request = parser.take(size);
      if (!request) continue;
      require(stream.starts_with(pack(greeting)) && request->body.size() == request->header.body_size);
      if (request->header.kind == RequestHeader::kAccess) node.serve(request->header.access);
      if (request->header.kind == RequestHeader::kCall) unpack_call(request->body);
    }
  });
}

}  // namespace
}  // namespace pmembb

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pmembb::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
