#pragma once

#include <functional>
#include <stoker/cpp/error.hpp>
#include <stoker/cpp/tensor.hpp>

#include "common/fingerprint.hpp"

namespace datasets {

// Returns the samples that are inspected before a run, for their shape and for a fingerprint.
inline std::vector<std::uint64_t> surveyed_among(std::uint64_t samples) {
  constexpr std::uint64_t most = 64;
  return spread_over(samples, most);
}

// Returns stoker_field.usual_shape, which is empty if shapes differ. Bad samples are ignored.
inline stoker::Shape usual_shape_of(std::uint64_t samples,
                                    const std::function<stoker::Shape(std::uint64_t)>& measure) {
  stoker::Shape usual;
  for (const std::uint64_t index : surveyed_among(samples)) {
    try {
      const stoker::Shape shape = measure(index);
      if (!usual.empty() && shape != usual) {
        return {};
      }
      usual = shape;
    } catch (const stoker::BadInput&) {
      continue;
    }
  }
  return usual;
}

}  // namespace datasets
