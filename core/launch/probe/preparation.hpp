#pragma once

#include "config/settings.hpp"
#include "host/plugin/services.hpp"

namespace stoker::probe {

// Runs a table's `prepare`, if it has one, while no other run does. Its result goes into the
// services, unless an earlier launch's is there.
void prepare(const config::PluginUse& use, plugin::Services& services, unsigned threads);

}  // namespace stoker::probe
