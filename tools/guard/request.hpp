#pragma once

// What the guard asks of the pmembb command: `pmembb guard-request WORD [PROGRAM]`, with the file as its standard
// input. The command prints lines for the user, and then a zero byte if it has succeeded.
namespace pmembb::guard::request {

inline constexpr const char* kCommand = "guard-request";

inline constexpr const char* kMakeWhole = "whole";
// The file has just been truncated to nothing, and no log may land on it.
inline constexpr const char* kReplace = "replace";
inline constexpr const char* kWarnOfProgram = "warn";

}  // namespace pmembb::guard::request
