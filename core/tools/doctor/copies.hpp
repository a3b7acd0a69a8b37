// A batch's way to the device. Each check returns its first problem, or "".
#pragma once

#include <string>

#include "rank/device/device.hpp"

namespace stoker::doctor {

std::string check_transfers(device::Device& device);
std::string check_normalisation(device::Device& device);
// On the smallest ring, while the compute stream falls behind now and then.
std::string check_reuse(device::Device& device);

// In bytes a second.
double bare_copy_speed(device::Device& device);
double ring_copy_speed(device::Device& device);

}  // namespace stoker::doctor
