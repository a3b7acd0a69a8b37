#pragma once

#include "supervisor/loop/context.hpp"
#include "supervisor/loop/process_plan.hpp"

namespace stoker::supervisor {

// The supervisor of any node but the first: obeys that one, and returns its exit status.
int follow(Context& context, const ProcessPlan& process_plan);

}  // namespace stoker::supervisor
