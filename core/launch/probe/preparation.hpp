#pragma once

#include "config/settings.hpp"
#include "host/plugin/services.hpp"

namespace stoker::probe {

// Runs a table's `prepare`, if it has one, under a lock that excludes other runs. Stores the result
// in `services`, unless an earlier launch's result is there.
void prepare(const config::PluginUse& use, plugin::Services& services, unsigned threads);

}  // namespace stoker::probe
