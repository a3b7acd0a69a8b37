// The declaration of an option, the core's or a plugin's. Checking, `stoker plugins` and the
// reference in the manual all come from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::config {

// Numbered as in the ABI.
enum class OptionType : std::uint8_t {
  boolean = 1,
  integer,
  real,
  text,
  path,
  duration,
  size,
  metric,
  any,
  code
};

struct Option {
  std::string name;
  OptionType type = OptionType::any;
  std::string help{};
  std::optional<std::string> fallback{};  // written as an override is
  std::optional<double> minimum{};
  std::optional<double> maximum{};
  std::vector<std::string> words{};
  bool required = false;
  bool list = false;
  bool table = false;
  bool secret = false;
  bool resumable = false;

  bool takes_text() const {
    return type == OptionType::text || type == OptionType::path || type == OptionType::metric;
  }

  // `an integer, at least 1, or "auto"`; of one item, for a list or a table.
  std::string item_description() const;
  std::string description() const;
  // For a list or table. Beside numbers, a word stands for the whole of it, and not for an item.
  Option of_items() const;
  // A checked value as it is written in a file.
  Value written(const Value& checked) const;

  Value to_value() const;
  static Option from_value(const Value& value);
};

using Options = std::vector<Option>;

const Option* find_option(const Options& options, std::string_view name);

// What the probe learnt about a plugin.
struct PluginInfo {
  std::string kind;  // as "dataset"
  std::string name;
  std::string error{};  // why it can't be used; the rest is then empty
  std::string library{};
  std::string version{};
  std::string help{};
  Options options{};
  bool needs_python = false;

  Value to_value() const;
  static PluginInfo from_value(const Value& value);
};

}  // namespace stoker::config
