#pragma once

#include <cstddef>

namespace mlp {

// A matrix in row-major order.
struct Operand {
  const float* first;
  std::size_t stride;
  bool is_transposed = false;
};

// Computes c[m, n] = a[m, k] * b[k, n] on the calling thread.
void multiply(std::size_t m, std::size_t n, std::size_t k, Operand a, Operand b, float* c);

}  // namespace mlp
