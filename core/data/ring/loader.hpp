#pragma once

#include "ipc/child.hpp"

namespace stoker::data {

// Runs a loader process, which answers the ring's orders until the rank closes the ring.
void run_loader(ipc::Child& child);

}  // namespace stoker::data
