// The build takes kiss_spectrum.cpp, or no_spectrum.cpp if it lacks KISS FFT.
#pragma once

#include <functional>
#include <span>

namespace transforms {

// Maps `size` values, an even number, to the size / 2 + 1 squared magnitudes of their spectrum.
using PowerSpectrum = std::function<void(std::span<const float> frame, std::span<float> powers)>;

// Throws if this build has no FFT.
PowerSpectrum power_spectrum(std::size_t size);

}  // namespace transforms
