#pragma once

#include <string>
#include <string_view>

#include "foundation/os/files.hpp"

namespace stoker {

// This is thrown when stdout's reader has gone, as after `| head`.
struct ReaderGone {};

// Writes to stdout, and throws a Failure if that fails.
void print(std::string_view text);

// These write to stderr, for commands that have no console.
void inform(const std::string& text);
void warn(const std::string& text);
void warn_of_damaged_lines(std::uint64_t lines, const os::Path& journal);

// Sleeps, but throws as soon as stdout's reader has gone.
void wait_for_more_to_print(double seconds);

// Quotes text as one word of a shell command that the user may paste.
std::string shell_word(const std::string& text);

}  // namespace stoker
