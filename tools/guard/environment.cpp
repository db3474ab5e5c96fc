#include "tools/guard/environment.hpp"

#include <algorithm>

#include "tools/guard/path.hpp"

namespace pmembb::guard {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr std::string_view kSearchPath = "LD_LIBRARY_PATH=";

// Writes a variable whose list has `first`, and then the items of `rest` that it does not replace. Returns its end.
template <typename Replaces>
char* write_list(char* text, std::string_view name, std::string_view first, std::string_view rest,
                 std::string_view separators, Replaces&& replaces) {
  text = std::ranges::copy(first, std::ranges::copy(name, text).out).out;
  while (!rest.empty()) {
    const std::string_view item = rest.substr(0, rest.find_first_of(separators));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    if (replaces(item)) continue;
    *text++ = ':';
    text = std::ranges::copy(item, text).out;
  }
  *text = '\0';
  return text + 1;
}

}  // namespace

Environment::Environment(char* const* variables, std::string_view library) : variables_(variables), library_(library) {
  for (; variables != nullptr && variables[count_] != nullptr; ++count_) {
    const std::string_view variable = variables[count_];
    if (variable.starts_with(kPreload)) preload_ = {variable.begin() + kPreload.size(), variable.end()};
    if (variable.starts_with(kSearchPath)) search_path_ = {variable.begin() + kSearchPath.size(), variable.end()};
  }
}

size_t Environment::room_needed() const {
  const size_t text = kPreload.size() + kSearchPath.size() + library_.size() + preload_.size() + search_path_.size();
  return count_ + 3 + (text + 4) / sizeof(char*) + 1;
}

char** Environment::copy_to(char** room) const {
  const bool searches = needs_search_path();
  char** next = std::copy_if(variables_, variables_ + count_, room, [&](std::string_view variable) {
    return !variable.starts_with(kPreload) && !(searches && variable.starts_with(kSearchPath));
  });
  char* text = *next++ = reinterpret_cast<char*>(room + count_ + 3);
  // That of another installation would take this one's calls for the program's.
  const auto is_a_guard = [&](std::string_view item) { return name_in(item) == name_in(library_); };
  text = write_list(text, kPreload, searches ? name_in(library_) : library_, preload_, ": ", is_a_guard);
  if (searches) {
    const std::string_view folder = folder_of(library_);
    *next++ = text;
    write_list(text, kSearchPath, folder, search_path_, ":", [&](std::string_view item) { return item == folder; });
  }
  *next = nullptr;
  return room;
}

}  // namespace pmembb::guard
