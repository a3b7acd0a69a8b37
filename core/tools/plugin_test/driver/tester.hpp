// The supervisor's part of `stoker plugins test`. It starts the processes that run ../checks.
#pragma once

#include "foundation/os/files.hpp"
#include "supervisor/loop/context.hpp"
#include "tools/plugin_test/driver/findings.hpp"

namespace stoker::plugin_test {

// Trackers reach their servers only if `online` is set.
Findings test_plugins(supervisor::Context& context, const os::Path& file,
                      const std::vector<std::string>& overrides, bool online);

}  // namespace stoker::plugin_test
