#pragma once

#include "ipc/child.hpp"

namespace stoker::data {

// A loader process: answers the ring's orders until the rank closes it.
void run_loader(ipc::Child& child);

}  // namespace stoker::data
