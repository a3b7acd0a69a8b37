#pragma once

#include "launch/probe/requests.hpp"

namespace stoker::probe {

// Whether a model can run on a kind of device here.
// The answer has "spans_ranks", "takes_packed", "problem" if it can't, "cards" with the "name",
// "uuid" and "memory_bytes" of each, "driver", and "nccl" or "nccl_problem".
Value survey(const Survey& request);

}  // namespace stoker::probe
