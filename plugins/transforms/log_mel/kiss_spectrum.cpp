#include <kiss_fftr.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "log_mel/spectrum.hpp"

namespace transforms {

PowerSpectrum power_spectrum(std::size_t size) {
  const std::shared_ptr<kiss_fftr_state> plan(
      kiss_fftr_alloc(static_cast<int>(size), 0, nullptr, nullptr), std::free);
  if (!plan) {
    throw std::bad_alloc();
  }
  return [plan, bins = std::vector<kiss_fft_cpx>(size / 2 + 1)](std::span<const float> frame,
                                                                std::span<float> powers) mutable {
    kiss_fftr(plan.get(), frame.data(), bins.data());
    std::ranges::transform(bins, powers.begin(),
                           [](kiss_fft_cpx bin) { return bin.r * bin.r + bin.i * bin.i; });
  };
}

}  // namespace transforms
