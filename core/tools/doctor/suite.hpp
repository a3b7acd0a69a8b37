#pragma once

#include "ipc/child.hpp"

namespace stoker::doctor {

// A rank of `stoker doctor`. It holds the device and the collectives to their contracts, and sends
// "finished", with {checks: {name: problem or ""}} and the speeds of copying.
void run_suite(ipc::Child& child, const ipc::task::CheckHardware& task);

}  // namespace stoker::doctor
