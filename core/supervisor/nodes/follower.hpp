#pragma once

#include "supervisor/loop/context.hpp"
#include "supervisor/loop/process_plan.hpp"

namespace stoker::supervisor {

// Runs the supervisor of a node other than node 0. It obeys node 0, and returns the exit status.
int follow(Context& context, const ProcessPlan& process_plan);

}  // namespace stoker::supervisor
