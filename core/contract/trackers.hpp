#pragma once

#include "config/settings.hpp"
#include "os/files.hpp"
#include "plugin/services.hpp"

namespace stoker::contract {

// Delivers a made-up run twice: once as it comes, and once with every batch replayed to a fresh
// instance. The tracker's paths, and the process's directory, are moved under `scratch`.
void try_tracker(const config::PluginUse& use, const Value& path_options, const os::Path& scratch,
                 plugin::Services& services);

}  // namespace stoker::contract
