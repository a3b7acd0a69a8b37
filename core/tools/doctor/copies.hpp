// Tests how batches reach the device. Each check returns its first problem, or "".
#pragma once

#include <string>

#include "rank/device/device.hpp"

namespace stoker::doctor {

std::string check_transfers(device::Device& device);
std::string check_normalisation(device::Device& device);
// Checks that the smallest ring reuses no buffer too soon, even when the compute stream lags.
std::string check_reuse(device::Device& device);

// Both speeds are in bytes per second.
double bare_copy_speed(device::Device& device);
double ring_copy_speed(device::Device& device);

}  // namespace stoker::doctor
