#pragma once

#include <string>
#include <vector>

#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Every plugin that can be found, by kind and name. One that can't be loaded gets a warning.
std::vector<config::PluginInfo> describe_all(const std::vector<std::string>& plugin_path,
                                             ProbeSession& session);

}  // namespace stoker::launch
