#pragma once

#include "link/child.hpp"

namespace stoker::train {

// A rank process. Its last message is "finished" or "failure", unless it throws.
void run_rank(link::Child& child);

}  // namespace stoker::train
