#include "rank/device/normalise.hpp"
#include "rank/device/sort_keys.hpp"

template <class Work>
__device__ void for_each_element(const Work& work) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.x;
  for (std::uint64_t at = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; at < work.count;
       at += stride) {
    work(at);
  }
}

extern "C" __global__ void stoker_normalise(
    const __grid_constant__ stoker::device::Normalise work) {
  for_each_element(work);
}

extern "C" __global__ void stoker_sort_keys(const __grid_constant__ stoker::device::SortKeys work) {
  for_each_element(work);
}
