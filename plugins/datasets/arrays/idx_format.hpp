// MNIST's IDX: two zero bytes, the element type, the number of axes, each axis's extent as a
// big-endian u32, and then the elements, big-endian too.
#pragma once

#include "arrays/array.hpp"

namespace datasets {

Array parse_idx(std::string_view file);

// This function is a StatedSize. It throws unless `start` has an IDX header.
std::optional<std::uint64_t> stated_idx_size(std::string_view start);

}  // namespace datasets
