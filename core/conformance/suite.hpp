#pragma once

#include "link/child.hpp"

namespace stoker::conformance {

// A rank of `stoker doctor`. It holds the device and the collectives to their contracts, and sends
// "finished", with {checks: {name: problem or ""}} and the speeds of copying.
void run_suite(link::Child& child);

}  // namespace stoker::conformance
