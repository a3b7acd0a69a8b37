#pragma once

#include "rank/device/driver.hpp"

namespace stoker::device {

// Opens a device without hardware. Its streams are threads that pause at random, and its memory
// starts as garbage, so that a missing wait gives wrong numbers.
std::unique_ptr<Driver> open_simulated(unsigned number);

}  // namespace stoker::device
