#pragma once

#include "cli/findings.hpp"
#include "supervisor/supervisor.hpp"

namespace stoker::cli {

// Holds the model and the hooks to their contract by real runs in `scratch`: a whole one, the same
// again, and one from a checkpoint of the first. All three must end alike.
void rehearse(supervisor::Assignment& assignment, const os::Path& scratch,
              supervisor::Surroundings& surroundings, Findings& findings);

}  // namespace stoker::cli
