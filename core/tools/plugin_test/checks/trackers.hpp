#pragma once

#include "config/settings.hpp"
#include "foundation/os/files.hpp"
#include "host/plugin/services.hpp"

namespace stoker::plugin_test {

// Delivers a sample run twice: once normally, and once with every batch replayed to a fresh
// instance. The tracker's paths and the working directory are moved under `scratch`.
void try_tracker(const config::PluginUse& use, const std::vector<std::string>& path_options,
                 const os::Path& scratch, plugin::Services& services);

}  // namespace stoker::plugin_test
