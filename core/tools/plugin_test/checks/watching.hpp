// The plugin tester watches plugins from outside the host: it hands the host a copy of each
// plugin's function tables, whose functions measure and then call the real ones.
#pragma once

#include "host/plugin/services.hpp"

namespace stoker::plugin_test {

// Watches the plugins of these kinds that the process loads from now on. Their leaks, forks and
// signal handlers become findings.
void watch_plugins(plugin::Services& services, const std::set<std::string>& kinds);

}  // namespace stoker::plugin_test
