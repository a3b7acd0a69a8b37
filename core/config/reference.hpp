// Option declarations as text for people.
#pragma once

#include <string>
#include <vector>

#include "config/option.hpp"

namespace stoker::config {

std::string plugin_text(const config::PluginInfo& plugin);

// The page docs/reference.md: the core's keys, then those of `plugins`.
std::string reference_markdown(const std::vector<config::PluginInfo>& plugins);

}  // namespace stoker::config
