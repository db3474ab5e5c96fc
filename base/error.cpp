#include "base/error.hpp"

#include <absl/strings/str_replace.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <system_error>

namespace pmembb {
namespace {

bool telling = true;

Cause cause_of(int number) {
  switch (number) {
    case ENOSPC:
      return Cause::kNoSpace;
    case EDQUOT:
      return Cause::kQuota;
    case ENOMEM:
      return Cause::kNoMemory;
    case ENOENT:
      return Cause::kNoSuchFile;
    case EEXIST:
      return Cause::kFileExists;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return Cause::kBadFile;
    case EACCES:
    case EPERM:
      return Cause::kAccess;
    case EROFS:
      return Cause::kReadOnly;
    case EBUSY:
    case ETXTBSY:
      return Cause::kFileInUse;
    default:
      return Cause::kIo;
  }
}

// The length of the printable character at the front of `text`, or 0 for a control character or broken UTF-8.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7f ? 1 : 0;
  if (byte(0) < 0xc2 || byte(0) > 0xf4 || (byte(0) == 0xc2 && byte(1) < 0xa0)) return 0;
  const size_t length = byte(0) < 0xe0 ? 2 : byte(0) < 0xf0 ? 3 : 4;
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

// True only the first time.
bool is_news(const std::string& text) {
  static std::mutex mutex;
  static auto& said = *new std::set<std::string>;  // Programs call MPI after static objects have gone.
  const std::lock_guard lock(mutex);
  return said.insert(text).second;
}

}  // namespace

Error Error::system(std::string_view action, std::string_view path, int number) {
  Error error(cause_of(number), "{} {}: {}", action, quote(path), std::generic_category().message(number));
  return number == ESTALE ? error.worth_telling() : error;  // MPI has no class for it, and nobody would guess it.
}

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(Cause::kNoMemory, "out of memory").worth_telling();
  } catch (const std::exception& error) {
    return Error(Cause::kIo, "{}", error.what()).worth_telling();
  }
}

Error& Error::worth_telling() {
  untold_ = true;
  return *this;
}

void Error::tell() {
  if (untold_ && telling) warn_once(what());
  untold_ = false;
}

void Error::note_told() {
  is_news(what());
  untold_ = false;
}

void Error::stop_telling() { telling = false; }

void warn(std::string_view text) { std::fputs(fmt::format("pmembb: {}\n", text).c_str(), stderr); }

void warn_once(const std::string& text) {
  if (is_news(text)) warn(text);
}

std::string quote(std::string_view text) {
  std::string escaped;
  bool plain = true;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = printable_length(rest);
    if (length == 0) {
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[0]));
    } else {
      escaped += absl::StrReplaceAll(std::string(rest.substr(0, length)), {{"\\", "\\\\"}, {"'", "\\'"}});
    }
    plain = plain && length != 0 && rest[0] != '\'';
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return plain ? fmt::format("'{}'", text) : fmt::format("$'{}'", escaped);
}

}  // namespace pmembb
