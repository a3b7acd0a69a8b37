#include "launch.hpp"

namespace mlp {
namespace {

constexpr unsigned block_threads = 128;

template <class Work>
__global__ void run(const __grid_constant__ Work work, std::size_t threads) {
  const std::size_t at = std::size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (at < threads) {
    work(at);
  }
}

}  // namespace

cudaError_t launch_on_gpu(const Kernel& kernel, std::size_t threads, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((threads + block_threads - 1) / block_threads);
  std::visit([&](const auto& work) { run<<<blocks, block_threads, 0, stream>>>(work, threads); },
             kernel);
  return cudaGetLastError();
}

}  // namespace mlp
