#pragma once

#include "link/child.hpp"

namespace stoker::train {

// Takes training batches as a model would, and does nothing with them: one epoch to warm up, then
// whole epochs for at least a second. Sends the "finished" message.
void bench_data(link::Child& child);

}  // namespace stoker::train
