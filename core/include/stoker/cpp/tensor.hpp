// Element types and shapes.
#pragma once

#include <stoker/abi/tensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace stoker {

template <class T>
requires std::is_arithmetic_v<T>
inline constexpr DLDataType dtype_of{std::floating_point<T> ? std::uint8_t{kDLFloat}
                                     : std::is_signed_v<T>  ? std::uint8_t{kDLInt}
                                                            : std::uint8_t{kDLUInt},
                                     sizeof(T) * 8, 1};

inline constexpr DLDataType u8 = dtype_of<std::uint8_t>;
inline constexpr DLDataType i8 = dtype_of<std::int8_t>;
inline constexpr DLDataType u16 = dtype_of<std::uint16_t>;
inline constexpr DLDataType i16 = dtype_of<std::int16_t>;
inline constexpr DLDataType i32 = dtype_of<std::int32_t>;
inline constexpr DLDataType i64 = dtype_of<std::int64_t>;
inline constexpr DLDataType f32 = dtype_of<float>;
inline constexpr DLDataType f64 = dtype_of<double>;
inline constexpr DLDataType f16{kDLFloat, 16, 1};
inline constexpr DLDataType bf16{kDLBfloat, 16, 1};
inline constexpr DLDataType boolean{6, 8, 1};  // kDLBool, which DLPack has only since 0.8

constexpr bool same_dtype(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

using Shape = std::vector<std::int64_t>;
using ShapeView = std::span<const std::int64_t>;

inline ShapeView shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
}

inline std::size_t element_count(ShapeView shape) {
  std::size_t count = 1;
  for (const std::int64_t extent : shape) {
    count *= static_cast<std::size_t>(extent);
  }
  return count;
}

inline std::size_t element_count(const DLTensor& tensor) { return element_count(shape_of(tensor)); }

inline std::byte* data_of(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

inline bool is_contiguous(const DLTensor& tensor) {
  std::int64_t expected = 1;
  for (int axis = tensor.ndim - 1; tensor.strides != nullptr && axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != expected) {
      return false;
    }
    expected *= tensor.shape[axis];
  }
  return true;
}

// The result points into `values` and `shape`, which must outlive it.
template <class T>
DLTensor tensor_of(const T* values, ShapeView shape, DLDevice memory = {kDLCPU, 0}) {
  return {const_cast<T*>(values),
          memory,
          static_cast<int>(shape.size()),
          dtype_of<T>,
          const_cast<std::int64_t*>(shape.data()),
          nullptr,
          0};
}

// Returns the type's name in NumPy and PyTorch, such as "uint8".
inline std::string dtype_text(DLDataType dtype) {
  const std::string bits = std::to_string(dtype.bits);
  switch (dtype.code) {
    case kDLInt: return "int" + bits;
    case kDLUInt: return "uint" + bits;
    case kDLFloat: return "float" + bits;
    case kDLBfloat: return "bfloat" + bits;
    case kDLComplex: return "complex" + bits;
    case boolean.code: return "bool";
    default: return "type " + std::to_string(dtype.code) + " of " + bits + " bits";
  }
}

// Returns text such as "[28, 28]", or "[3, ?]" if an axis varies.
inline std::string shape_text(ShapeView shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    text += text.size() > 1 ? ", " : "";
    text += extent < 0 ? "?" : std::to_string(extent);
  }
  return text + "]";
}

}  // namespace stoker
