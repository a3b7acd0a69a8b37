#include "kernels.hpp"

#include <array>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "vectorised.hpp"

namespace mlp {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t flush_bits = 0x8040;  // FTZ and DAZ of MXCSR
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1U << 24U;  // FZ of FPCR
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

}  // namespace

FlushDenormals::FlushDenormals() : mode_before_(float_mode()) {
  set_float_mode(mode_before_ | flush_bits);
}
FlushDenormals::~FlushDenormals() { set_float_mode(mode_before_); }

VECTORISED void scale_bytes(const std::uint8_t* __restrict bytes, float* __restrict out,
                            std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    out[at] = static_cast<float>(bytes[at]) * byte_scale;
  }
}

VECTORISED void add_to(float* __restrict sums, const float* __restrict values, std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    sums[at] += values[at];
  }
}

VECTORISED void add_bias_and_rectify(float* __restrict values, const float* __restrict bias,
                                     std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    values[at] = rectified(values[at] + bias[at]);
  }
}

VECTORISED void mask_gradient(float* __restrict gradient, const float* __restrict outputs,
                              float scale, std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    gradient[at] = masked(gradient[at], outputs[at], scale);
  }
}

VECTORISED double sum_of_squares(const float* values, std::size_t count) {
  std::array<float, 32> lanes{};
  std::size_t at = 0;
  for (; at + lanes.size() <= count; at += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] += values[at + lane] * values[at + lane];
    }
  }
  double sum = 0;
  for (; at < count; ++at) {
    sum += static_cast<double>(values[at] * values[at]);
  }
  for (const float lane : lanes) {
    sum += static_cast<double>(lane);
  }
  return sum;
}

VECTORISED void adam_update(const Update& step, float* __restrict weights,
                            const float* __restrict gradient, float* __restrict mean,
                            float* __restrict variance, std::size_t count) {
  const Update local = step;
  for (std::size_t at = 0; at < count; ++at) {
    local.adam(weights[at], gradient[at], mean[at], variance[at]);
  }
}

VECTORISED void sgd_update(const Update& step, float* __restrict weights,
                           const float* __restrict gradient, float* __restrict velocity,
                           std::size_t count) {
  const Update local = step;
  for (std::size_t at = 0; at < count; ++at) {
    local.sgd(weights[at], gradient[at], velocity[at]);
  }
}

}  // namespace mlp
