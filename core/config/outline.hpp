// Which tables a document has, and which plugins they name: what must be known before the probe
// can be asked for the plugins' options.
#pragma once

#include <string>
#include <vector>

#include "config/core_options.hpp"
#include "config/node.hpp"
#include "config/references.hpp"

namespace stoker::config {

enum class Purpose {
  training,       // [sweep] is ignored
  data_only,      // everything but the top level, [data] and [runtime] is ignored
  trackers_only,  // likewise, with [trackers] for [data]
  sweep_only,     // likewise, with [sweep]
};

struct Table {
  KeyPath path;
  Section section;
  std::string plugin{};  // "" if it takes none, or names none
  bool complete = true;  // false if its plugin's options aren't known
};

struct Outline {
  std::vector<Table> tables;  // parents first
  std::vector<std::string> plugin_path;
};

// Adds to `root` the tables that every config has, and the values that default to a name.
Outline outline(Node& root, Purpose purpose, References& references, Problems& problems);

}  // namespace stoker::config
