#include "device/normalise.hpp"

extern "C" __global__ void stoker_normalise(
    const __grid_constant__ stoker::device::Normalise work) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.x;
  for (std::uint64_t at = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; at < work.count;
       at += stride) {
    work(at);
  }
}
