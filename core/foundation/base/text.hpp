#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
void replace_all(std::string& text, std::string_view part, std::string_view by);
std::string_view trim(std::string_view text);

// Returns nothing unless the whole text is decimal digits.
std::optional<std::uint64_t> parse_count(std::string_view text);

// Returns the trimmed rest of the line that starts with `label`, or "" if no line does.
std::string_view text_after(std::string_view lines, std::string_view label);
// Reads the number from a line such as "MemAvailable:   123 kB".
std::optional<std::uint64_t> number_after(std::string_view lines, std::string_view label);

// Returns text such as "1 step" or "2 steps".
std::string counted(std::uint64_t count, std::string_view noun);

// A plain name has only letters, digits, '_' and '-', so it is a safe file name and TOML bare key.
bool is_plain_name(std::string_view text);
// Replaces all other characters with '_', and cuts the name to 60 characters.
std::string as_plain_name(std::string_view text);

// Returns the candidate that `word` most likely misspells, or nothing if none is close.
std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates);

// Writes bytes that aren't UTF-8 as \xNN.
std::string escape_invalid_utf8(std::string_view text);

// Escapes invalid UTF-8 and the control characters that a terminal obeys, except newline and tab.
std::string printable(std::string_view text);

// Escapes as printable() does, and also writes newline as \n and tab as \t.
std::string on_one_line(std::string_view text);

}  // namespace stoker
