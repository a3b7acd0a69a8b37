// MNIST's IDX: two zero bytes, the element type, the number of axes, each axis's extent as a
// big-endian u32, and then the elements, big-endian too.
#pragma once

#include "arrays/array.hpp"

namespace datasets {

Array parse_idx(std::string_view file);

}  // namespace datasets
