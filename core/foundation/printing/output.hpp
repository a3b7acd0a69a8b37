#pragma once

#include <string>
#include <string_view>

#include "foundation/os/files.hpp"

namespace stoker {

// Thrown when stdout's reader has gone, as after `| head`.
struct ReaderGone {};

// To stdout. Throws a Failure if it can't be written.
void print(std::string_view text);

// To stderr, in commands that have no console.
void inform(const std::string& text);
void warn(const std::string& text);
void warn_of_damaged_lines(std::uint64_t lines, const os::Path& journal);

// Sleeps, but throws as soon as stdout's reader has gone.
void wait_for_more_to_print(double seconds);

// As one word of a shell command that the user may paste.
std::string shell_word(const std::string& text);

}  // namespace stoker
