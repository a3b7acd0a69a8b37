#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);

// Only if the whole text is decimal digits.
std::optional<std::uint64_t> parse_count(std::string_view text);

// The rest of the line that starts with `label`, trimmed; empty if there is none.
std::string_view text_after(std::string_view lines, std::string_view label);
// From a line like "MemAvailable:   123 kB".
std::optional<std::uint64_t> number_after(std::string_view lines, std::string_view label);

// "1 step", "2 steps"
std::string counted(std::uint64_t count, std::string_view noun);

// Letters, digits, '_' and '-': safe as a file's name, and a bare key in TOML.
bool is_plain_name(std::string_view text);
// With '_' for any other letter, and not too long.
std::string as_plain_name(std::string_view text);

// The candidate that `word` is most likely a misspelling of, if any is near enough.
std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates);

// Bytes that aren't UTF-8 become \xNN.
std::string escape_invalid_utf8(std::string_view text);

// Likewise, and control characters other than newline and tab, which a terminal would obey.
std::string printable(std::string_view text);

// Likewise, with \n and \t for those two.
std::string on_one_line(std::string_view text);

}  // namespace stoker
