#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace transforms {

// A band is a triangular filter over the bins of a spectrum.
struct Band {
  std::size_t first_bin = 0;
  std::vector<float> weights;
};

struct MelScale {
  bool is_slaney;  // linear up to 1 kHz, with bands of equal area; else HTK's, with equal height

  static double slaney_step() { return std::log(6.4) / 27; }

  double mel_of(double hertz) const {
    if (!is_slaney) {
      return 2595 * std::log10(1 + hertz / 700);
    }
    return hertz < 1000 ? hertz * 0.015 : 15 + std::log(hertz / 1000) / slaney_step();
  }

  double hertz_of(double mel) const {
    if (!is_slaney) {
      return 700 * (std::pow(10, mel / 2595) - 1);
    }
    return mel < 15 ? mel / 0.015 : 1000 * std::exp((mel - 15) * slaney_step());
  }

  std::vector<Band> bands(std::size_t count, double lowest, double highest, double bin_hertz,
                          std::size_t bins) const {
    const auto edge = [&](std::size_t number) {
      return hertz_of(std::lerp(mel_of(lowest), mel_of(highest),
                                static_cast<double>(number) / static_cast<double>(count + 1)));
    };
    std::vector<Band> made(count);
    for (std::size_t number = 0; number < count; ++number) {
      const double low = edge(number);
      const double peak = edge(number + 1);
      const double high = edge(number + 2);
      Band& band = made[number];
      band.first_bin = std::min(static_cast<std::size_t>(low / bin_hertz) + 1, bins);
      for (std::size_t bin = band.first_bin;
           bin < bins && static_cast<double>(bin) * bin_hertz < high; ++bin) {
        const double hertz = static_cast<double>(bin) * bin_hertz;
        const double height =
            std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        band.weights.push_back(static_cast<float>(height * (is_slaney ? 2 / (high - low) : 1)));
      }
    }
    return made;
  }
};

}  // namespace transforms
