#pragma once

#include "launch/probe/requests.hpp"

namespace stoker::probe {

// Checks whether a model can run on a kind of device here. The answer has "spans_ranks",
// "takes_packed", "problem" if the model can't run, "cards" with each card's "name", "uuid" and
// "memory_bytes", "driver", and "nccl" or "nccl_problem".
Value survey(const Survey& request);

}  // namespace stoker::probe
