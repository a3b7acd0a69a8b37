// The core and plugins declare their options with these types. Config checks, `stoker plugins` and
// docs/reference.md all come from the declarations.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/packing.hpp"
#include "foundation/base/value.hpp"

namespace stoker::config {

// The numbers match the ABI's.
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
  std::optional<std::string> fallback{};  // the default, in the syntax of an override
  std::optional<double> minimum{};
  std::optional<double> maximum{};
  std::vector<std::string> words{};
  bool required = false;
  bool list = false;
  bool table = false;
  bool secret = false;
  bool resumable = false;
  bool takes_scalars = false;  // a number or a boolean becomes its text

  bool takes_text() const {
    return type == OptionType::text || type == OptionType::path || type == OptionType::metric;
  }

  // Describes a value, or one item of a list or table, as `an integer of at least 1 or "auto"`.
  std::string item_description() const;
  std::string description() const;
  // Returns the option for one item. With numeric items, `words` apply only to the whole value.
  Option of_items() const;
  // Converts a checked value back to the form in which a file has it.
  Value written(const Value& checked) const;

  STOKER_MEMBERS(name, type, help, fallback, minimum, maximum, words, required, list, table, secret,
                 resumable, takes_scalars)
};

using Options = std::vector<Option>;

const Option* find_option(const Options& options, std::string_view name);

// What the probe learnt about a plugin.
struct PluginInfo {
  std::string kind;  // such as "dataset"
  std::string name;
  std::string error{};  // why the plugin can't be used; the fields below are then empty
  std::string library{};
  std::string version{};
  std::string help{};
  Options options{};
  bool needs_python = false;

  STOKER_MEMBERS(kind, name, error, library, version, help, options, needs_python)
};

}  // namespace stoker::config
