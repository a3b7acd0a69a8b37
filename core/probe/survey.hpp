#pragma once

#include "base/value.hpp"

namespace stoker::probe {

// Whether a model can run on a kind of device here.
//
//   {device, library (if there is a model), with_nccl}
//     -> {spans_ranks, takes_packed, problem (if it can't), cards: [{name, uuid, memory_bytes}],
//         driver, nccl, nccl_problem}
Value survey(const Value& request);

}  // namespace stoker::probe
