#pragma once

#include "link/child.hpp"

namespace stoker::contract {

// Holds plugins to their contract, in the probe, and sends the findings as records. The request
// has {set, is_second}, or {tracker, path_options, scratch, online}.
void run_trial(link::Child& child, const link::Job& job, const Value& request);

}  // namespace stoker::contract
