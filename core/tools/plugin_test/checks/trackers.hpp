#pragma once

#include "config/settings.hpp"
#include "foundation/os/files.hpp"
#include "host/plugin/services.hpp"

namespace stoker::plugin_test {

// Delivers a made-up run twice: once as it comes, and once with every batch replayed to a fresh
// instance. The tracker's paths, and the process's directory, are moved under `scratch`.
void try_tracker(const config::PluginUse& use, const std::vector<std::string>& path_options,
                 const os::Path& scratch, plugin::Services& services);

}  // namespace stoker::plugin_test
