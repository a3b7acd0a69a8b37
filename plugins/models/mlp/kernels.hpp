// The loops that BLAS doesn't provide. Each is compiled for several instruction sets, chosen at
// load time. All give the same bits, since they use no fused multiply-add and sum in fixed lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "arithmetic.hpp"

namespace mlp {

// Scales values from 0..255 to 0..1.
void scale_bytes(const std::uint8_t* bytes, float* out, std::size_t count);

void add_to(float* sums, const float* values, std::size_t count);

void add_bias_and_rectify(float* values, const float* bias, std::size_t count);

void mask_gradient(float* gradient, const float* outputs, float scale, std::size_t count);

double sum_of_squares(const float* values, std::size_t count);

void adam_update(const Update& step, float* weights, const float* gradient, float* mean,
                 float* variance, std::size_t count);

void sgd_update(const Update& step, float* weights, const float* gradient, float* velocity,
                std::size_t count);

// Treats denormal numbers as zero on this thread, while it lives. Adam's moments of dead units
// decay into that range, where arithmetic is up to a hundred times slower. The mode is restored,
// since a dataset that runs in the rank must compute as it would in a loader.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t mode_before_;
};

}  // namespace mlp
