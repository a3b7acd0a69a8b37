// The tables of a config, and the keys that the core defines in each.
#pragma once

#include <string>
#include <vector>

#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

// Any other new key of the core's could be a plugin's option or a set's name, so later releases put
// theirs under this one.
inline constexpr std::string_view reserved_key = "stoker";

struct Section {
  Options options{};
  std::vector<std::string> tables{};  // inside it, with fixed names
  bool has_named_tables = false;      // inside it, with names of the user's choice
  std::string plugin_kind{};          // if other keys are a plugin's options
  bool removable = false;             // by setting it to false in a later layer
};

Option plugin_option(bool required);

// Empty for a path that is no table of the core's.
Section section_at(const KeyPath& path);

}  // namespace stoker::config
