// Loading a plugin's library, and checking what it declares. Never done in the supervisor.
#pragma once

#include <stoker/plugin.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "config/option.hpp"
#include "foundation/os/files.hpp"

namespace stoker::plugin {

// A plugin's struct at the size that we know; members newer than the plugin's header are zero.
template <class Struct>
Struct at_our_size(const Struct* theirs) {
  Struct ours{};
  std::size_t size = 0;
  std::memcpy(&size, theirs, sizeof(size));
  std::memcpy(&ours, theirs, std::min(size, sizeof(Struct)));
  return ours;
}

// Throws if the library can't be loaded, or has no such plugin.
stoker_plugin load(const os::Path& library, const std::string& kind);

// One entry for each kind of plugin in the library.
std::vector<config::PluginInfo> describe_library(const os::Path& library);

}  // namespace stoker::plugin
