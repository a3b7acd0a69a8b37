#pragma once

#include "link/child.hpp"

namespace stoker::data {

// A loader process: answers the ring's orders until the rank closes it.
void run_loader(link::Child& child);

}  // namespace stoker::data
