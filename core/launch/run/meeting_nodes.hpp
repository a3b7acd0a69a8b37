#pragma once

#include "launch/preflight/preflight.hpp"

namespace stoker::launch {

// Meets the launcher's other nodes in `folder`, and fills in the assignment's placement. Throws
// unless all are about to run the same.
void gather_nodes(Prepared& prepared, const cluster::Launcher& launcher, const os::Path& folder,
                  supervisor::Context& context);

}  // namespace stoker::launch
