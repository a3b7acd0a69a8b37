// Matrix products on the CPU, and the memory that suits them.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace mlp {

// A vector load that crosses a cache line costs two.
template <class T>
struct LineAligned {
  using value_type = T;
  static constexpr std::align_val_t line{64};

  static T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), line));
  }
  static void deallocate(T* memory, std::size_t /*count*/) { ::operator delete(memory, line); }
  bool operator==(const LineAligned&) const = default;
};

using Floats = std::vector<float, LineAligned<float>>;

// In row-major order.
struct Operand {
  const float* first;
  std::size_t stride;
  bool is_transposed = false;
};

// c[m, n] = a[m, k] * b[k, n], on this thread.
void multiply(std::size_t m, std::size_t n, std::size_t k, Operand a, Operand b, float* c);

}  // namespace mlp
