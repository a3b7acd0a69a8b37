#pragma once

#include "launch/preflight/preflight.hpp"

namespace stoker::launch {

// Applies the rules for a folder that holds a run already, if either run is a script. Starting a
// script over could overwrite its results, so it returns false if the same script has completed,
// and throws if Slurm has requeued a script that doesn't resume.
bool may_start_again(const Prepared& prepared, const journal::RunFolder& folder,
                     supervisor::Console& console);

}  // namespace stoker::launch
