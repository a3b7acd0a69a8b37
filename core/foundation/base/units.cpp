#include "foundation/base/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

#include "foundation/base/text.hpp"

namespace stoker {
namespace {

struct Unit {
  std::string_view shown;
  std::string_view spellings;  // lower case, separated by spaces
  double factor;
};

// The factors are in milliseconds, which makes them exact. The largest unit comes first.
constexpr std::array<Unit, 5> time_units{{
    {"d", "d day days", 86'400'000},
    {"h", "h hr hrs hour hours", 3'600'000},
    {"m", "m min mins minute minutes", 60'000},
    {"s", "s sec secs second seconds", 1000},
    {"ms", "ms millisecond milliseconds", 1},
}};

constexpr std::array<Unit, 9> size_units{{
    {"TiB", "tib t", 0x1p40},
    {"TB", "tb", 1e12},
    {"GiB", "gib g", 0x1p30},
    {"GB", "gb", 1e9},
    {"MiB", "mib m", 0x1p20},
    {"MB", "mb", 1e6},
    {"KiB", "kib k", 0x1p10},
    {"kB", "kb", 1e3},
    {"B", "b byte bytes ", 1},
}};

// Takes one number and its unit from the front of `text`.
std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) {
    return std::nullopt;
  }
  text = trim(text.substr(static_cast<std::size_t>(stop - text.data())));
  std::string written;
  for (; !text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0;
       text.remove_prefix(1)) {
    written += static_cast<char>(std::tolower(static_cast<unsigned char>(text.front())));
  }
  text = trim(text);
  for (const Unit& unit : units) {
    if (std::ranges::count(split(unit.spellings, ' '), written) > 0) {
      return number * unit.factor;
    }
  }
  return std::nullopt;
}

std::optional<std::string> in_largest_whole_unit(double amount, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    if (amount >= unit.factor && std::fmod(amount, unit.factor) == 0) {
      return fmt::format("{:.0f}{}", amount / unit.factor, unit.shown);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  constexpr double longest_ms = 1e12;  // 31 years; sums of deadlines still fit the clock
  text = trim(text);
  if (text == "0") {
    return 0;
  }
  double total_ms = 0;
  do {
    const std::optional<double> part = take_quantity(text, time_units);
    if (!part) {
      return std::nullopt;
    }
    total_ms += *part;
  } while (!text.empty());
  // Rounding to whole microseconds makes "0.1m" and "6s" the same value.
  return total_ms <= longest_ms ? std::optional(std::round(total_ms * 1e3) / 1e6) : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  constexpr double largest_exact = 0x1p53;
  text = trim(text);
  const std::optional<double> bytes = take_quantity(text, size_units);
  if (!bytes || !text.empty() || *bytes > largest_exact) {
    return std::nullopt;
  }
  return static_cast<std::uint64_t>(std::llround(*bytes));
}

std::string exact_duration(double seconds) {
  return in_largest_whole_unit(std::round(seconds * 1e6) / 1e3, time_units)
      .value_or(fmt::format("{}s", seconds));
}

std::string exact_size(std::uint64_t bytes) {
  return in_largest_whole_unit(static_cast<double>(bytes), size_units).value_or("0B");
}

std::string rough_duration(double seconds) {
  if (seconds < 10) {
    return fmt::format("{:.1f}s", seconds);
  }
  const long long whole = std::llround(seconds);
  if (whole < 60) {
    return fmt::format("{}s", whole);
  }
  if (whole < 3600) {
    return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  }
  if (constexpr long long day = 86400; whole >= 2 * day) {
    return fmt::format("{}d{:02}h", whole / day, whole / 3600 % 24);
  }
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string rough_size(std::uint64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  for (const Unit& unit : size_units) {
    if (amount >= unit.factor && unit.shown.ends_with("iB")) {
      return fmt::format("{:.1f} {}", amount / unit.factor, unit.shown);
    }
  }
  return counted(bytes, "byte");
}

std::string rough_count(double count) {
  if (count >= 1e6) {
    return fmt::format("{:.2f}M", count / 1e6);
  }
  if (count >= 1e3) {
    return fmt::format("{:.1f}k", count / 1e3);
  }
  return fmt::format("{:.{}f}", count, count >= 100 ? 0 : 1);
}

}  // namespace stoker
