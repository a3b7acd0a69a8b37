#pragma once

#include <string>
#include <vector>

#include "cli/probing.hpp"

namespace stoker::cli {

// Every plugin that can be found, by kind and name. One that can't be loaded gets a warning.
std::vector<config::PluginInfo> describe_all(const std::vector<std::string>& plugin_path,
                                             Probing& probing);

}  // namespace stoker::cli
