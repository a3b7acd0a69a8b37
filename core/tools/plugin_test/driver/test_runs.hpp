#pragma once

#include "launch/preflight/preflight.hpp"
#include "tools/plugin_test/driver/findings.hpp"

namespace stoker::plugin_test {

// Tests the model and the hooks by three real runs in `scratch`: a whole run, the same run again,
// and a run that resumes from a checkpoint of the first. All three must end with the same results.
void test_by_running(launch::Prepared& prepared, const os::Path& scratch,
                     supervisor::Context& context, Findings& findings);

}  // namespace stoker::plugin_test
