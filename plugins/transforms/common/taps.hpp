// Taps say which inputs make each output of a resampled axis, and with which weights. They match
// Pillow, and torchvision with antialias.
#pragma once

#include <cstddef>
#include <vector>

namespace transforms {

enum class Filter { nearest, bilinear, bicubic };

struct Taps {
  Taps(Filter filter, std::size_t inputs, std::size_t outputs);

  std::size_t stride = 1;  // of `weights`: the most taps, rounded up to an even number
  std::vector<std::size_t> firsts;
  std::vector<std::size_t> counts;
  std::vector<double> weights;  // padded with zeros to `stride` for each output
};

}  // namespace transforms
