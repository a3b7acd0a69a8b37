// Describes a plugin and its options for people to read.
#pragma once

#include <string>
#include <vector>

#include "config/option.hpp"

namespace stoker::config {

std::string plugin_text(const config::PluginInfo& plugin);

// Generates docs/reference.md, with the core's keys and then the options of `plugins`.
std::string reference_markdown(const std::vector<config::PluginInfo>& plugins);

}  // namespace stoker::config
