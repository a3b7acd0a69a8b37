#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stoker/plugin.hpp>
#include <string>

namespace idx {

// The contents of an IDX file: two zero bytes, the element type, the number of axes, each axis's
// extent as a big-endian u32, and then the elements, big-endian too. Axis 0 counts the samples.
class Array {
 public:
  // Throws, naming `path` and blaming `option`, unless `file` is one whole IDX array.
  Array(std::span<const std::byte> file, const std::string& path, const char* option);

  DLDataType dtype() const { return dtype_; }
  std::uint64_t samples() const { return samples_; }
  const stoker::Shape& sample_shape() const { return sample_shape_; }

  // In this machine's byte order.
  void copy_sample(std::uint64_t index, std::span<std::byte> to) const;

  bool holds_labels() const { return dtype_.code != kDLFloat && sample_shape_.empty(); }
  std::int64_t label(std::uint64_t index) const;

 private:
  DLDataType dtype_{};
  std::uint64_t samples_ = 0;
  stoker::Shape sample_shape_;
  std::size_t sample_bytes_ = 0;
  std::span<const std::byte> elements_;
};

}  // namespace idx
