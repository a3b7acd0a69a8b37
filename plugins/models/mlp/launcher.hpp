#pragma once

#include <memory>
#include <string>

#include "device_kernels.hpp"

namespace mlp {

// C = A * B, with BLAS's own arguments, in column-major order.
struct Product {
  bool a_is_transposed;
  bool b_is_transposed;
  int m;
  int n;
  int k;
  const float* a;
  int a_stride;
  const float* b;
  int b_stride;
  float* c;  // its stride is m
};

// Queues work on a device's stream. Failures are thrown as std::exception.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  virtual void launch(const Kernel& kernel, std::size_t threads) = 0;
  virtual void multiply(const Product& product) = 0;
  virtual std::string numerics() = 0;
};

// mlp/cuda.so exports this function. It is a separate library, so mlp.so loads without cuBLAS.
using OpenCuda = std::unique_ptr<Launcher> (*)(int card, void* stream);
inline constexpr const char* cuda_symbol = "stoker_mlp_cuda";

}  // namespace mlp
