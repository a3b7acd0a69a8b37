#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

// Converts only ASCII letters.
std::string lower_case(std::string_view text);

// Strips spaces, no-break spaces, tabs and line ends.
std::string_view trimmed(std::string_view text);

// Puts the text in quotes, and shortens it if it is long.
std::string in_quotes(std::string_view text);

// Returns a list such as `"a", "b" and 7 more`.
std::string listed(std::span<const std::string> names);

std::vector<std::string_view> pieces_of(std::string_view text, char separator);

// Returns nothing unless the whole text is a number.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace datasets
