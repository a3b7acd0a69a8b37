#include "tar/braces.hpp"

#include <map>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t most_shards = 1'000'000;
constexpr std::size_t most_bytes = 256U << 20U;
constexpr std::size_t most_levels = 8;
constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

void check_limits(std::uint64_t names, std::uint64_t bytes) {
  if (names > most_shards || bytes > most_bytes) {
    refuse("names more than {} shards, or 256 MiB of paths, which is the limit; check its ranges",
           most_shards);
  }
}

std::size_t bytes_in(const Names& names) {
  std::size_t bytes = 0;
  for (const std::string& name : names) {
    bytes += name.size();
  }
  return bytes;
}

bool is_padded(std::string_view number) {
  number.remove_prefix(number.starts_with('-') ? 1 : 0);
  return number.size() > 1 && number.starts_with('0');
}

// Returns nothing unless `inner` is FIRST..LAST or FIRST..LAST..STEP, of numbers or of letters.
Names range_in(std::string_view inner) {
  const std::vector<std::string_view> parts = pieces_of(inner, '.');
  const bool has_step = parts.size() == 5 && parts[3].empty();
  if ((parts.size() != 3 && !has_step) || !parts[1].empty()) {
    return {};
  }
  const auto is_letter = [](std::string_view end) {
    return end.size() == 1 && letters.find(end) != std::string_view::npos;
  };
  const bool of_letters = is_letter(parts[0]) && is_letter(parts[2]);
  const auto value_of = [&](std::string_view end) {
    return of_letters ? static_cast<std::int64_t>(letters.find(end)) : number_in<std::int64_t>(end);
  };
  const std::optional<std::int64_t> first = value_of(parts[0]);
  const std::optional<std::int64_t> last = value_of(parts[2]);
  const std::optional<std::uint64_t> written_step =
      has_step ? number_in<std::uint64_t>(parts[4].substr(parts[4].starts_with('-') ? 1 : 0)) : 1;
  if (!first || !last || !written_step) {
    return {};
  }
  // The arithmetic is unsigned, so that the widest range can't overflow.
  const auto start = static_cast<std::uint64_t>(*first);
  const auto end = static_cast<std::uint64_t>(*last);
  const std::uint64_t step = std::max<std::uint64_t>(*written_step, 1);
  const std::uint64_t steps =
      std::min<std::uint64_t>((*first < *last ? end - start : start - end) / step, most_shards);
  const std::size_t width =
      is_padded(parts[0]) || is_padded(parts[2]) ? std::max(parts[0].size(), parts[2].size()) : 1;
  check_limits(steps + 1, (steps + 1) * width);
  Names names;
  for (std::uint64_t at = 0; at <= steps; ++at) {
    const std::uint64_t value = *first < *last ? start + at * step : start - at * step;
    names.push_back(of_letters ? std::string(1, letters[value])
                               : fmt::format("{:0{}}", static_cast<std::int64_t>(value), width));
  }
  return names;
}

// Replaces each name with one for each ending.
void multiply(Names& names, const Names& endings) {
  check_limits(names.size() * endings.size(),
               bytes_in(names) * endings.size() + bytes_in(endings) * names.size());
  for (std::string& start : std::exchange(names, {})) {
    for (const std::string& ending : std::span(endings).first(endings.size() - 1)) {
      names.push_back(start + ending);
    }
    names.push_back(std::move(start) + endings.back());
  }
}

class BraceExpander {
 public:
  explicit BraceExpander(std::string_view pattern) : pattern_(pattern) {
    std::vector<std::size_t> open;
    for (std::size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2U : 1U) {
      if (pattern[at] == '{') {
        open.push_back(at);
      } else if (pattern[at] == '}' && !open.empty()) {
        closing_[open.back()] = at;
        open.pop_back();
      }
      if (open.size() > most_levels) {
        refuse("nests braces more than {} deep, which is the limit; give a list", most_levels);
      }
    }
  }

  Names expand(std::size_t start, std::size_t end) const {
    Names names{""};
    std::string plain;
    for (std::size_t at = start; at < end; ++at) {
      if (!closing_.contains(at)) {
        at += pattern_[at] == '\\' && at + 1 < end ? 1U : 0U;
        plain += pattern_[at];
        continue;
      }
      const Names choices = expand_group(at + 1, closing_.at(at));
      at = closing_.at(at);
      if (choices.size() == 1) {
        plain += choices.front();
      } else {
        multiply(names, {std::exchange(plain, {})});
        multiply(names, choices);
      }
    }
    multiply(names, {plain});
    return names;
  }

 private:
  Names expand_group(std::size_t start, std::size_t end) const {
    Names choices = range_in(pattern_.substr(start, end - start));
    if (!choices.empty()) {
      return choices;
    }
    std::size_t bytes = 0;
    for (std::size_t from = start, at = start; at <= end; ++at) {
      if (at == end && from == start) {
        choices = {"{"};
        multiply(choices, expand(start, end));
        multiply(choices, {"}"});
      } else if (at == end || pattern_[at] == ',') {
        const Names more = expand(std::exchange(from, at + 1), at);
        check_limits(choices.size() + more.size(), bytes += bytes_in(more));
        choices.insert(choices.end(), more.begin(), more.end());
      } else if (closing_.contains(at)) {
        at = closing_.at(at);
      } else if (pattern_[at] == '\\') {
        ++at;
      }
    }
    return choices;
  }

  std::string_view pattern_;
  std::map<std::size_t, std::size_t> closing_;  // It maps each opening brace to its partner.
};

}  // namespace

std::vector<std::string> expand_braces(const std::string& pattern) {
  return BraceExpander(pattern).expand(0, pattern.size());
}

}  // namespace datasets
