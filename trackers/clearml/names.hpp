// Converts users' text to forms that ClearML's server accepts.
#pragma once

#include <cctype>
#include <string>
#include <string_view>

#include "common/text.hpp"

namespace clearml {

// The server parses text that looks like a date or a time, and then fails. A space prevents that.
inline std::string undated(std::string text) {
  const bool may_be_date = text.size() >= 5 &&
                           std::isdigit(static_cast<unsigned char>(text.front())) != 0 &&
                           (text[2] == ':' || text[4] == '-');
  return may_be_date ? text + " " : text;
}

// The server requires at least three characters in a name.
inline std::string long_enough(std::string_view written) {
  std::string name = trackers::trimmed(written);
  const auto characters =
      std::ranges::count_if(name, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
  return undated(
      name.append(static_cast<std::size_t>(std::max<std::ptrdiff_t>(3 - characters, 0)), '_'));
}

inline std::string project_name(std::string_view written) {
  std::istringstream segments{std::string(written)};
  std::string name;
  for (std::string segment; std::getline(segments, segment, '/');) {
    if (!trackers::trimmed(segment).empty()) {
      name += (name.empty() ? "" : "/") + long_enough(segment);
    }
  }
  return name.empty() ? long_enough("") : name;
}

// The server searches for names by regular expression, and has trimmed each of their segments.
inline std::string exact_pattern(std::string_view name) {
  std::string pattern = "^";
  for (const char letter : trackers::trimmed(name)) {
    if (letter == '/' && pattern.ends_with(' ')) {
      pattern.pop_back();
    }
    pattern +=
        std::string_view(R"(\^$.|?*+()[]{})").find(letter) != std::string_view::npos ? "\\" : "";
    pattern += letter;
  }
  return pattern + "$";
}

struct Series {
  std::string metric;  // the chart
  std::string variant;
};

// "valid/loss" is the line "valid" in the chart "loss".
inline Series series_of(std::string_view name) {
  const std::size_t slash = name.find('/');
  const bool has_parts = slash != std::string_view::npos && slash > 0 && slash + 1 < name.size();
  const std::string first(has_parts ? name.substr(0, slash) : name);
  const std::string rest(has_parts ? name.substr(slash + 1) : name);
  Series series =
      first == "system" && has_parts ? Series{":monitor:machine", rest} : Series{rest, first};
  // The server joins metric and variant with '-' in an event's id, so a-b/c would overwrite a/b-c.
  for (std::size_t at = 0; (at = series.variant.find('-', at)) != std::string::npos;) {
    series.variant.replace(at, 1, "\u2011");
  }
  return {undated(series.metric), undated(series.variant)};
}

}  // namespace clearml
