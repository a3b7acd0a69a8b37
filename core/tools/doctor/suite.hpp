#pragma once

#include "ipc/child.hpp"

namespace stoker::doctor {

// Runs a rank of `stoker doctor`, which tests the device and the collectives. It sends an
// ipc::Finished whose result has {checks: {name: problem or ""}} and the copy speeds.
void run_suite(ipc::Child& child, const ipc::task::CheckHardware& task);

}  // namespace stoker::doctor
