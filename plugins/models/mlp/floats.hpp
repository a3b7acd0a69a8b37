#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace mlp {

// Aligns memory to cache lines, since a vector load that crosses a line costs two loads.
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

}  // namespace mlp
