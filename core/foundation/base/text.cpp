#include "foundation/base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace stoker {
namespace {

// Counts the edits between two words, ignoring case. Swapping neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// Returns "lr" for "learning_rate".
std::string initials(std::string_view word) {
  std::string letters;
  for (const std::string& part : split(word, '_')) {
    letters += part.substr(0, 1);
  }
  return letters;
}

bool is_short_for(std::string_view brief, std::string_view full) {
  return (brief.size() >= 4 && full.find(brief) != std::string_view::npos) ||
         (brief.size() >= 2 && brief == initials(full));
}

// Returns the length of the UTF-8 character at the start of `text`, or 0 if it is invalid.
std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) {
    return 1;
  }
  const std::size_t length = 2U + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) {
    return 0;
  }
  unsigned point = lead & (0x7FU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) {
      return 0;
    }
    point = (point << 6U) | (byte(at) & 0x3FU);
  }
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return overlong || surrogate || point > 0x10FFFF ? 0 : length;
}

bool is_control(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  if (first == 0xC2) {
    return static_cast<unsigned char>(character[1]) < 0xA0;
  }
  return (first < 0x20 && first != '\n' && first != '\t') || first == 0x7F;
}

std::string escape_bytes(std::string_view text, bool controls_too) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0 || (controls_too && is_control(text))) {
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    } else {
      escaped += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return escaped;
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    joined += &part == parts.data() ? "" : separator;
    joined += part;
  }
  return joined;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    parts.emplace_back(text.substr(0, end));
  }
  parts.emplace_back(text);
  return parts;
}

void replace_all(std::string& text, std::string_view part, std::string_view by) {
  for (std::size_t at = text.find(part); at != std::string::npos;
       at = text.find(part, at + by.size())) {
    text.replace(at, part.size(), by);
  }
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

std::optional<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t count = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  return error == std::errc() && stop == end ? std::optional(count) : std::nullopt;
}

std::string_view text_after(std::string_view lines, std::string_view label) {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (line.starts_with(label)) {
      return trim(line.substr(label.size()));
    }
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  }
  return {};
}

std::optional<std::uint64_t> number_after(std::string_view lines, std::string_view label) {
  const std::string_view rest = text_after(lines, label);
  return parse_count(rest.substr(0, rest.find(' ')));
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_plain_name(std::string_view text) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

std::string as_plain_name(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string name(text.substr(0, longest));
  std::ranges::replace_if(
      name,
      [](char letter) {
        return !is_plain_name({&letter, 1});
      },
      '_');
  return name;
}

std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates) {
  constexpr std::size_t longest_word = 200;
  word = word.substr(0, longest_word);
  const std::size_t allowed_edits = std::clamp<std::size_t>(word.size() / 3, 1, 3);
  std::optional<std::string> best;
  std::size_t least = allowed_edits + 2;
  for (const std::string& candidate : candidates) {
    const std::size_t gap =
        std::max(word.size(), candidate.size()) - std::min(word.size(), candidate.size());
    std::size_t edits = gap > allowed_edits ? gap : edit_distance(word, candidate);
    if (edits > allowed_edits) {
      edits = is_short_for(word, candidate) || is_short_for(candidate, word) ? allowed_edits + 1
                                                                             : least;
    }
    if (edits < least) {
      least = edits;
      best = candidate;
    }
  }
  return best;
}

std::string escape_invalid_utf8(std::string_view text) { return escape_bytes(text, false); }
std::string printable(std::string_view text) { return escape_bytes(text, true); }

std::string on_one_line(std::string_view text) {
  return join(split(join(split(printable(text), '\n'), "\\n"), '\t'), "\\t");
}

}  // namespace stoker
