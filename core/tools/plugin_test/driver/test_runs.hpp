#pragma once

#include "launch/preflight/preflight.hpp"
#include "tools/plugin_test/driver/findings.hpp"

namespace stoker::plugin_test {

// Holds the model and the hooks to their contract by real runs in `scratch`: a whole one, the same
// again, and one from a checkpoint of the first. All three must end alike.
void test_by_running(launch::Prepared& prepared, const os::Path& scratch,
                     supervisor::Context& context, Findings& findings);

}  // namespace stoker::plugin_test
