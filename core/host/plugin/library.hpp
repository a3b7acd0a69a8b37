// Loads a plugin's library, and checks what it declares. The supervisor never does this.
#pragma once

#include <stoker/plugin.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "config/option.hpp"
#include "foundation/os/files.hpp"

namespace stoker::plugin {

// Copies a plugin's struct at the host's size. Members newer than the plugin's header are zero.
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

// Returns one entry for each kind of plugin in the library.
std::vector<config::PluginInfo> describe_library(const os::Path& library);

}  // namespace stoker::plugin
