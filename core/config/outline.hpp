// An outline lists a document's tables and the plugins that they name. Stoker needs it before it
// can ask the probe for the plugins' options.
#pragma once

#include <string>
#include <vector>

#include "config/core_options.hpp"
#include "config/node.hpp"
#include "config/references.hpp"

namespace stoker::config {

enum class Purpose {
  training,       // [sweep] is ignored
  data_only,      // only the top level, [data], [runtime] and [python] count
  trackers_only,  // only the top level, [trackers], [runtime] and [python] count
  sweep_only,     // only the top level, [sweep], [runtime] and [python] count
};

struct Table {
  KeyPath path;
  Section section;
  std::string plugin{};  // "" if the table takes no plugin, or names none
  bool complete = true;  // false if its plugin's options aren't known
};

struct Outline {
  std::vector<Table> tables;  // parents first
  std::vector<std::string> plugin_path;
};

// Adds to `root` the tables that every config has, and the values that default to a name.
Outline outline(Node& root, Purpose purpose, References& references, Problems& problems);

}  // namespace stoker::config
