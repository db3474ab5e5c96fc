#include "tools/as_user.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/folder.hpp"
#include "logstore/file/lost_file.hpp"

namespace pmembb {
namespace {

// A change of user leaves the capabilities alone if a service manager has set secure bits.
bool drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return syscall(SYS_capset, &header, none.data()) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

void become(uid_t user) {
  const passwd* account = getpwuid(user);
  constexpr gid_t kNoGroup = 65534;
  const gid_t group = account != nullptr ? account->pw_gid : kNoGroup;
  if ((account != nullptr ? initgroups(account->pw_name, group) : setgroups(0, nullptr)) != 0 || setgid(group) != 0 ||
      setuid(user) != 0 || !drop_capabilities()) {
    throw Error::system("cannot take the rights of user", std::to_string(user));
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // Killing the command must stop its work.
}

// Through /proc/self/fd, a path in a log could lead past folders that are closed to the user.
void close_all_but(const Descriptor& kept) {
  std::vector<int> numbers;
  for_each_name("/proc/self/fd",
                [&](std::string_view name) { return numbers.push_back(std::stoi(std::string(name))), true; });
  for (const int number : numbers) {
    if (number > STDERR_FILENO && number != kept.get()) close(number);
  }
  const Descriptor nothing = Descriptor::open("/dev/null", O_RDWR);
  if (dup2(nothing.get(), STDIN_FILENO) < 0 || dup2(nothing.get(), STDOUT_FILENO) < 0)
    throw Error::system("cannot open", "/dev/null");
}

// So could a relative path. In /proc, none leads to a file of the user's by mistake.
void leave_folder_unless_reachable() {
  std::error_code closed;
  const std::filesystem::path here = std::filesystem::current_path(closed);
  if (closed || chdir(here.c_str()) != 0) std::filesystem::current_path("/proc");
}

Json result_of(const std::function<Json()>& work) {
  Json result;
  if (const auto failure = failure_of([&] { result = work(); })) result = {{"error", failure->what()}};
  return result;
}

// Unlike JSON text, CBOR carries file names that are not UTF-8.
bool tell(const Descriptor& parent, const Json& message) {
  const auto bytes = Json::to_cbor(message);
  return std::cmp_equal(send(parent.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

// The one thing that root does for the child is to look up a file's handle. It names only that user's files.
struct HandleAnswer {
  int error = EPERM;
  std::array<char, PATH_MAX + 1> name{};
};

int ask_parent(const Descriptor& parent, const Descriptor& folder, const std::string& handle, std::string& name) {
  HandleAnswer answer;
  if (!tell(parent, {{"folder", folder.get()}, {"handle", handle}}) ||
      !std::cmp_equal(recv(parent.get(), &answer, sizeof answer, MSG_WAITALL), sizeof answer))
    return EPERM;
  name = answer.name.data();
  return answer.error;
}

HandleAnswer answer_child(pid_t child, uid_t user, const Json& question) {
  HandleAnswer answer;
  const Json number = question.value("folder", Json());
  if (!number.is_number_integer() || !question["handle"].is_string()) return answer;
  const Descriptor folder = Descriptor::open(fmt::format("/proc/{}/fd/{}", child, number.get<int>()), O_DIRECTORY);
  std::string name;
  if (folder) answer.error = look_up_handle(folder, question["handle"], user, name);
  name.copy(answer.name.data(), PATH_MAX);
  return answer;
}

[[noreturn]] void work_as_child(uid_t user, const std::function<Json()>& work, const Descriptor& parent) {
  ask_for_handle = std::bind_front(ask_parent, std::cref(parent));
  const Json result = result_of([&] {
    close_all_but(parent);
    become(user);
    leave_folder_unless_reachable();
    return work();
  });
  _exit(tell(parent, {{"result", result}}) ? 0 : 1);
}

}  // namespace

Json result_as(uid_t user, const std::function<Json()>& work) {
  if (geteuid() != 0 || user == 0) return result_of(work);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error::system("cannot call", "socketpair");
  const std::unique_ptr<FILE, decltype([](FILE* file) { fclose(file); })> reading(fdopen(ends[0], "r"));
  Descriptor writing(ends[1]);
  fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw Error::system("cannot call", "fork");
  if (child == 0) work_as_child(user, work, writing);
  writing = Descriptor();
  Json message;
  while ((message = Json::from_cbor(reading.get(), false, false)).contains("handle")) {
    const HandleAnswer answer = answer_child(child, user, message);
    send(ends[0], &answer, sizeof answer, MSG_NOSIGNAL);
  }
  waitpid(child, nullptr, 0);
  return message.contains("result") ? message["result"]
                                    : Json{{"error", fmt::format("the process that worked for user {} died", user)}};
}

}  // namespace pmembb
