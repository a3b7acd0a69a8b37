#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/outline.hpp"

namespace stoker::config {

// Completes each PluginInfo, of which only the kind and name are set. Searches `plugin_path` too.
using DescribePlugins = std::function<void(std::vector<PluginInfo>& plugins,
                                           const std::vector<std::string>& plugin_path)>;

// Applies defaults and references, and checks every key. Throws all problems at once.
Config resolve(Node document, Purpose purpose, const DescribePlugins& describe);

}  // namespace stoker::config
