#include "tools/pools.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/error.hpp"
#include "base/host.hpp"

namespace pmembb {
namespace {

// A file's name says whose pool it should be. Opening it checks that it is.
uid_t owner_of(const std::string& pool, bool in_directory) {
  if (in_directory) return PoolFile::user_named_in(pool);
  const Descriptor file = Descriptor::open(pool, O_RDWR | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw Error::system("cannot open", pool);
  if (!S_ISCHR(status.st_mode)) return status.st_uid;
  const auto medium = Medium::map(file, pool);
  const auto& header = *reinterpret_cast<const PoolHeader*>(medium->bytes().data());
  if (header.magic != kPoolMagic) return geteuid();
  // Whoever may write to the device may write any user there, and would have root drain with that user's rights.
  if (geteuid() == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error(Cause::kAccess,
                "several users may write to {}, so root cannot tell whose pool it holds; run this as user {}",
                quote(pool), header.owner);
  }
  return status.st_uid == 0 ? header.owner : status.st_uid;
}

void become(uid_t user) {
  const passwd* account = getpwuid(user);
  constexpr gid_t kNoGroup = 65534;
  const gid_t group = account != nullptr ? account->pw_gid : kNoGroup;
  if ((account != nullptr ? initgroups(account->pw_name, group) : setgroups(0, nullptr)) != 0 || setgid(group) != 0 ||
      setuid(user) != 0) {
    throw Error::system("cannot take the rights of user", std::to_string(user));
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // Killing the command must stop its work.
}

Json result_of(const std::function<Json()>& work) {
  Json result = Json::object();
  if (const auto failure = failure_of([&] { result = work(); })) result = {{"error", failure->what()}};
  return result;
}

Json result_as(uid_t user, const std::function<Json()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error::system("cannot call", "pipe2");
  const std::unique_ptr<FILE, decltype([](FILE* file) { fclose(file); })> reading(fdopen(ends[0], "r"));
  Descriptor writing(ends[1]);
  fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw Error::system("cannot call", "fork");
  if (child == 0) {
    // Unlike JSON text, CBOR carries file names that are not UTF-8.
    const auto bytes = Json::to_cbor(result_of([&] {
      become(user);
      return work();
    }));
    _exit(std::cmp_equal(write(writing.get(), bytes.data(), bytes.size()), bytes.size()) ? 0 : 1);
  }
  writing = Descriptor();
  const Json result = Json::from_cbor(reading.get(), true, false);
  waitpid(child, nullptr, 0);
  return result.is_object() ? result : Json{{"error", "the process that handled this pool died"}};
}

}  // namespace

Json for_each_pool(const std::string& path, const std::function<Json()>& work) {
  Json results = Json::array();
  for (const std::string& pool : PoolFile::find_all(path)) {
    const bool in_directory = pool != path;
    const uid_t owner = owner_of(pool, in_directory);
    const bool others = owner != geteuid();
    if (others && geteuid() != 0 && in_directory) continue;
    Json& result = results.emplace_back(Json{{"path", pool}, {"owner", owner}});
    result.update(others && geteuid() == 0 ? result_as(owner, work) : result_of(work));
    // A job's agent may have removed it since the listing.
    if (std::error_code unknown; result.contains("error") && !std::filesystem::exists(pool, unknown) && !unknown)
      results.erase(results.size() - 1);
  }
  return results;
}

std::unique_ptr<Pool> open_existing_pool(const std::string& path) {
  return std::make_unique<Pool>(PoolOptions{.path = path, .job = random_word(), .create = false});
}

void print_json(const Json& report) { fmt::print("{}\n", report.dump(2, ' ', true, Json::error_handler_t::replace)); }

bool print_report(const Json& pools, bool json, const std::function<void(const Json& pool)>& print_pool) {
  if (json) print_json({{"pools", pools}});
  bool sound = true;
  const auto complain = [&](const Json& item) {
    if (!item.contains("error")) return;
    fflush(stdout);
    warn(item["error"].get<std::string>());
    sound = false;
  };
  for (const Json& pool : pools) {
    if (!json && pool.contains("files")) print_pool(pool);
    for (const Json& file : pool.value("files", Json::array())) complain(file);
    complain(pool);
  }
  return sound;
}

}  // namespace pmembb
