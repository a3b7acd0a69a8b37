#pragma once

#include "link/child.hpp"

namespace stoker::contract {

// Holds plugins to their contract, in the probe, and sends the findings as records. The request is
// a run's job with {set, is_second}, or with {tracker, path_options, scratch, online}.
void run_trial(link::Child& child, const Value& request);

}  // namespace stoker::contract
