#include "rank/device/kinds.hpp"

#include "foundation/os/module.hpp"
#include "rank/device/simulated.hpp"

namespace stoker::device {

const CudaModule& cuda() {
  try {
    return *static_cast<const CudaModule*>(
        os::load_module("cuda", cuda_symbol, "the CUDA Toolkit"));
  } catch (const Failure& failure) {
    if (std::string_view(failure.what()).starts_with("libcuda.so.1: cannot open")) {
      throw bad_input("no NVIDIA driver is installed (there is no libcuda.so.1)");
    }
    throw;
  }
}

std::unique_ptr<Driver> open_driver(const std::string& kind, unsigned number) {
  return kind == "cuda" ? cuda().open(number) : open_simulated(number);
}

}  // namespace stoker::device
