// pmembb format: makes a ready pool.

#include "base/error.hpp"
#include "base/host.hpp"
#include "tools/pools.hpp"

namespace pmembb {

bool format_command(const Arguments& arguments) {
  Pool pool({.path = arguments.path.empty() ? kDefaultPoolDirectory : arguments.path,
             .size = arguments.size,
             .job = random_word(),
             .wipe = arguments.wipe});
  const std::string& path = pool.file().path();
  const uint64_t size = pool.geometry().size;
  if (arguments.size != 0 && round_down(arguments.size, kPage) != size) {
    throw Error(Cause::kFileInUse,
                "the pool {} is in use or holds data, and keeps its {}; drain it first, or use --wipe", quote(path),
                format_bytes(size));
  }
  // Jobs then find every page in place.
  if (!pool.back(LogOffset{0}, size)) throw Error::system("cannot allocate all of", path, ENOSPC);

  const std::string_view medium = name_of(pool.medium().kind());
  if (arguments.json) {
    print_json({{"path", path}, {"medium", medium}, {"capacity_bytes", size}});
  } else {
    fmt::print("{}: a ready pool of {} on {}\n", quote(path), format_bytes(size), medium);
  }
  return true;
}

}  // namespace pmembb
