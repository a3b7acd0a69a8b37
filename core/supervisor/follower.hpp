#pragma once

#include "supervisor/assignment.hpp"
#include "supervisor/surroundings.hpp"

namespace stoker::supervisor {

// The supervisor of any node but the first: obeys that one, and returns its exit status.
int follow(Surroundings& surroundings, const Assignment& assignment);

}  // namespace stoker::supervisor
