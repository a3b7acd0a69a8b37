// The words of runtime.device, and the drivers behind them.
#pragma once

#include <string>

#include "rank/device/driver.hpp"

namespace stoker::device {

// Throws, saying why, if CUDA can't be used here.
const CudaModule& cuda();

// Not for "cpu".
std::unique_ptr<Driver> open_driver(const std::string& kind, unsigned number);

}  // namespace stoker::device
