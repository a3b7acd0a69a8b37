#pragma once

#include "launch/preflight/preflight.hpp"
#include "launch/run/training.hpp"

namespace stoker::launch {

// Locks the folder, supervises the run in it, and prints how it ended. Returns the exit status.
int run_in_folder(const TrainingRequest& request, Prepared prepared, supervisor::Context& context);

}  // namespace stoker::launch
