#pragma once

#include <string>
#include <string_view>

namespace stoker::cli {

// Thrown when stdout's reader has gone, as after `| head`.
struct ReaderGone {};

// To stdout. Throws a Failure if it can't be written.
void print(std::string_view text);

// As one word of a shell command that the user may paste.
std::string shell_word(const std::string& text);

}  // namespace stoker::cli
