#include "common/taps.hpp"

#include <algorithm>
#include <cmath>

namespace transforms {
namespace {

double weight_at(Filter filter, double distance) {
  if (filter == Filter::bilinear) {
    return std::max(0.0, 1 - distance);
  }
  if (distance < 1) {
    return (1.5 * distance - 2.5) * distance * distance + 1;
  }
  return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

}  // namespace

Taps::Taps(Filter filter, std::size_t inputs, std::size_t outputs)
    : firsts(outputs), counts(outputs, 1) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double stretch = std::max(scale, 1.0);
  const double reach = (filter == Filter::bicubic ? 2 : 1) * stretch;
  const auto centre_of = [&](std::size_t output) {
    return (static_cast<double>(output) + 0.5) * scale;
  };
  for (std::size_t output = 0; output < outputs; ++output) {
    if (filter == Filter::nearest) {
      firsts[output] = (2 * output + 1) * inputs / (2 * outputs);
    } else {
      firsts[output] = static_cast<std::size_t>(std::max(centre_of(output) - reach + 0.5, 0.0));
      counts[output] =
          std::min(static_cast<std::size_t>(std::floor(centre_of(output) + reach + 0.5)), inputs) -
          firsts[output];
    }
  }
  stride = (std::ranges::max(counts) + 1) / 2 * 2;
  weights.resize(filter == Filter::nearest ? 0 : outputs * stride);
  for (std::size_t output = 0; output < outputs && filter != Filter::nearest; ++output) {
    double* own = &weights[output * stride];
    double sum = 0;
    for (std::size_t tap = 0; tap < counts[output]; ++tap) {
      own[tap] = weight_at(
          filter,
          std::abs(static_cast<double>(firsts[output] + tap) + 0.5 - centre_of(output)) / stretch);
      sum += own[tap];
    }
    std::transform(own, own + counts[output], own,
                   [share = 1 / sum](double weight) { return weight * share; });
  }
}

}  // namespace transforms
