#pragma once

#include <stoker/cpp/elements.hpp>

#include "common/picture.hpp"

namespace transforms {

inline void require_real_numbers(const stoker::Field& field) {
  if (field.opaque || !stoker::visit_dtype(field.dtype, [](auto /*type*/) {})) {
    throw stoker::BadInput("it needs real numbers, but " + text_of(field) +
                           "; name another in `fields`");
  }
}

// Returns the value that stands for 1.0, which for an integer type is its maximum.
inline double full_level(DLDataType dtype) {
  if (dtype.code != kDLInt && dtype.code != kDLUInt) {
    return 1;
  }
  return std::ldexp(1, dtype.bits - (dtype.code == kDLInt ? 1 : 0)) - 1;
}

}  // namespace transforms
