// pmembb stage: loads files into this node's cache, or under mpiexec a share of each into every node's.

#include "base/host.hpp"
#include "logstore/file/cache_load.hpp"
#include "logstore/file/marks.hpp"
#include "tools/launched.hpp"
#include "tools/pools.hpp"

namespace pmembb {
namespace {

struct Staged {
  CacheKey key;
  Extent share{0, 0};
  std::optional<Error> failure;
};

void stage(Pool& pool, const Communicator& world, const std::string& path, Staged& staged) {
  const auto file = RealFile::open(path, O_RDONLY);
  file->revalidate();
  if (!Marks(*file).empty())
    throw Error(Cause::kFileInUse, "{} has data that is not drained yet; run 'pmembb drain' first", quote(path));
  staged.share = share_of({0, file->version().size}, world.rank(), world.size());
  staged.key = load_into_cache(pool, *file, staged.share, true, [] { return true; });
}

bool stage_all(const Communicator& world, const Arguments& arguments) {
  std::unique_ptr<Pool> pool;
  world.share_failure(
      failure_of([&] { pool = std::make_unique<Pool>(PoolOptions{arguments.path, arguments.size, random_word()}); }));
  std::vector<Staged> all(arguments.files.size());
  for (size_t i = 0; i < all.size(); ++i)
    all[i].failure = failure_of([&] { stage(*pool, world, arguments.files[i], all[i]); });
  world.barrier();  // A later file, or another rank, may take the place of what is loaded.

  Json files = Json::array();
  for (size_t i = 0; i < all.size(); ++i) {
    std::array bytes{all[i].share.size(), CachedExtents(*pool, all[i].key.version).bytes_within(all[i].share)};
    world.reduce(bytes, MPI_SUM);
    Json& file = files.emplace_back(Json{{"path", arguments.files[i]}, {"bytes_staged", bytes[1]}});
    if (const auto failure = failure_of([&] { world.share_failure(all[i].failure); })) {
      file["error"] = failure->what();
    } else if (bytes[1] < bytes[0]) {
      file["error"] = fmt::format("there is room for only {} of the {} of {}", format_bytes(bytes[1]),
                                  format_bytes(bytes[0]), quote(arguments.files[i]));
    }
  }
  const Json pools = Json::array({{{"path", pool->file().path()}, {"owner", geteuid()}, {"files", files}}});
  return world.rank() != 0 || print_report(pools, arguments.json, [](const Json& listed) {
           for (const Json& file : listed["files"]) {
             if (file.contains("error")) continue;
             fmt::print("{}: staged {}\n", quote(file["path"].get<std::string>()), format_bytes(file["bytes_staged"]));
           }
         });
}

}  // namespace

bool stage_command(const Arguments& arguments) {
  const auto work = [&](const Communicator& world) { return stage_all(world, arguments); };
  return is_under_mpiexec() ? run_under_mpiexec(work) : work({});
}

}  // namespace pmembb
