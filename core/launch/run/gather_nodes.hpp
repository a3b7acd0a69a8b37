#pragma once

#include "launch/preflight/preflight.hpp"

namespace stoker::launch {

// Meets the launcher's other nodes in `folder`, and fills in `prepared.placement`. Throws unless
// all nodes are about to run the same experiment.
void gather_nodes(Prepared& prepared, const cluster::Launcher& launcher, const os::Path& folder,
                  supervisor::Context& context);

}  // namespace stoker::launch
