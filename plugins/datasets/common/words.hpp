// Names and other short texts.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

// Of ASCII letters only.
std::string lower_case(std::string_view text);

// Of spaces, no-break ones too, tabs and line ends.
std::string_view trimmed(std::string_view text);

// In quotes, and shortened if it is long.
std::string in_quotes(std::string_view text);

// "a, b, c and 7 more"
std::string listed(std::span<const std::string> names);

std::vector<std::string_view> pieces_of(std::string_view text, char separator);

// Only if that is all of the text.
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
