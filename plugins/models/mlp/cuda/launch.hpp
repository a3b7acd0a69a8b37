#pragma once

#include <cuda_runtime_api.h>

#include "../device_kernels.hpp"

namespace mlp {

cudaError_t launch_on_gpu(const Kernel& kernel, std::size_t threads, cudaStream_t stream);

}  // namespace mlp
