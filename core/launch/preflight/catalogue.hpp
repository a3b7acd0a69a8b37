#pragma once

#include <string>
#include <vector>

#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Returns all plugins, sorted by kind and name. Warns about a plugin that can't be loaded.
std::vector<config::PluginInfo> describe_all(const std::vector<std::string>& plugin_path,
                                             ProbeSession& session);

}  // namespace stoker::launch
