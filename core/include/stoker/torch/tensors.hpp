// Converts between libtorch's tensors and the ABI's.
#pragma once

#include <torch/torch.h>

#include <array>
#include <cstring>
#include <stoker/plugin.hpp>
#include <string>
#include <utility>

namespace stoker::libtorch {

inline constexpr std::array<std::pair<DLDataType, torch::ScalarType>, 15> element_types{
    {{f32, torch::kFloat32},
     {i64, torch::kInt64},
     {u8, torch::kUInt8},
     {f16, torch::kFloat16},
     {bf16, torch::kBFloat16},
     {f64, torch::kFloat64},
     {i32, torch::kInt32},
     {i16, torch::kInt16},
     {i8, torch::kInt8},
     {boolean, torch::kBool},
     {u16, at::kUInt16},
     {dtype_of<std::uint32_t>, at::kUInt32},
     {dtype_of<std::uint64_t>, at::kUInt64},
     {{kDLComplex, 64, 1}, torch::kComplexFloat},
     {{kDLComplex, 128, 1}, torch::kComplexDouble}}};

inline torch::ScalarType scalar_type_of(DLDataType dtype) {
  for (const auto& [ours, theirs] : element_types) {
    if (same_dtype(ours, dtype)) {
      return theirs;
    }
  }
  throw BadInput("libtorch has no element type for " + dtype_text(dtype));
}

// The result points into `tensor`, which must be contiguous.
inline DLTensor view_of(const torch::Tensor& tensor) {
  for (const auto& [ours, theirs] : element_types) {
    if (theirs == tensor.scalar_type()) {
      return {tensor.data_ptr(),
              tensor.is_cuda() ? DLDevice{kDLCUDA, tensor.get_device()} : DLDevice{kDLCPU, 0},
              static_cast<int>(tensor.dim()),
              ours,
              const_cast<std::int64_t*>(tensor.sizes().data()),
              nullptr,
              0};
    }
  }
  throw BadInput(std::string("Stoker has no element type for ") +
                 c10::toString(tensor.scalar_type()));
}

inline void put(StateWriter writer, const char* group, const std::string& name,
                const torch::Tensor& tensor) {
  writer.put(group, name, view_of(tensor.contiguous()));
}

// A stored tensor may be unaligned, so it is copied.
inline torch::Tensor copy_of(const DLTensor& stored) {
  const ShapeView shape = shape_of(stored);
  torch::Tensor copy = torch::empty({shape.data(), shape.size()}, scalar_type_of(stored.dtype));
  if (copy.numel() > 0) {
    std::memcpy(copy.data_ptr(), data_of(stored), copy.nbytes());
  }
  return copy;
}

}  // namespace stoker::libtorch
