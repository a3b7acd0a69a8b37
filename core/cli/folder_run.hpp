#pragma once

#include "cli/preflight.hpp"
#include "cli/training.hpp"

namespace stoker::cli {

// Takes the folder, supervises the run in it, and says how it ended. Returns the exit status.
int run_in_folder(const TrainingRequest& request, Prepared prepared,
                  supervisor::Surroundings& surroundings);

}  // namespace stoker::cli
