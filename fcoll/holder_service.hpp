#pragma once

#include <map>
#include <mutex>

#include "fcoll/holder_call.hpp"
#include "logstore/file/buffered_file.hpp"

namespace pmembb {

class BackgroundShare;
class Holders;

// Takes the steps that are asked of this node's logs. The agent has one, for other nodes. So has each rank, for itself
// and for the root of a collective call that it is in. No step waits for a lock that a drain holds. Thread-safe.
class HolderService {
 public:
  explicit HolderService(Holders& holders);
  ~HolderService();

  static std::string request(const HolderCall& call, const HolderId& holder, const std::string& path,
                             const std::string& payload);
  // Returns a packed HolderAnswer. `client` names the connection that the request has come by, if any.
  std::string serve(std::string_view request, uint64_t client = 0);

  // These two give up the logs that are held for a root which has gone, or has fallen silent. The second is for once a
  // second, and returns whether there may be more of that.
  void part_with(uint64_t client);
  bool tick();

 private:
  struct Request {
    HolderCall call;
    FileLog log;
    std::string path;
    std::string payload;
    uint64_t client;
  };
  struct Hold;

  // Nothing if the step must be tried again.
  std::optional<std::string> take_step(Request& request);
  std::optional<std::string> offer_home(const Request& request);
  std::string enrol(const Request& request);
  std::string strike_off(const Request& request);
  void finish_leaving(const Request& request);
  // Null unless the log is held for the request's joint drain.
  std::shared_ptr<Hold> find_hold(const Request& request);
  void release(Hold& hold, uint64_t thaw_bits);
  std::optional<std::string> take_locked_step(Request& request);
  void adopt(FileLog& log, const std::string& path, bool for_operator);
  bool hold(const Request& request);
  std::string take_held_step(const Request& request, Hold& hold);
  std::string verify(const Request& request, Hold& hold);
  // In member_steps.cpp.
  std::string join(const Request& request);
  std::string describe_sets(const Request& request);
  std::string take_member_step(Request& request);
  std::string combine(const Request& request);
  void settle_membership(FileLog log, const std::string& path, bool disbanded);
  LogReport report_on(const FileLog& log) const;

  std::shared_ptr<BufferedFile> file_of(const FileLog& log, const std::string& path);
  void release_if(const std::function<bool(Hold&)>& chosen, uint64_t thaw_bits = 0);

  Holders& holders_;
  Pool& pool_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Hold>> holds_;  // By token.
};

}  // namespace pmembb
