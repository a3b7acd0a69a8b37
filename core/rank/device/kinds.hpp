// Opens the driver for each value of runtime.device.
#pragma once

#include <string>

#include "rank/device/driver.hpp"

namespace stoker::device {

// Throws, saying why, if CUDA can't be used here.
const CudaModule& cuda();

// `kind` must not be "cpu".
std::unique_ptr<Driver> open_driver(const std::string& kind, unsigned number);

}  // namespace stoker::device
