#pragma once

#include <string>
#include <vector>

#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

// Later releases put the core's new keys under this key, since any other name could clash with a
// plugin's option or a set's name.
inline constexpr std::string_view reserved_key = "stoker";

struct Section {
  Options options{};
  std::vector<std::string> tables{};  // subtables with fixed names
  bool has_named_tables = false;      // true if the user may add subtables of any name
  std::string plugin_kind{};          // set if the other keys are a plugin's options
  bool removable = false;             // true if a later layer may remove it with `false`
};

Option plugin_option(bool required);

// Returns the core's keys for the table at `path`, or an empty Section if there is no such table.
Section section_at(const KeyPath& path);

}  // namespace stoker::config
