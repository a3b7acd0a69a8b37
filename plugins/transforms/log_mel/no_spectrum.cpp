#include <stoker/cpp/error.hpp>

#include "log_mel/spectrum.hpp"

namespace transforms {

PowerSpectrum power_spectrum(std::size_t /*size*/) {
  throw stoker::BadInput(
      "this Stoker was built without KISS FFT, which spectra need; install it (in Debian: "
      "libkissfft-dev), and build it again");
}

}  // namespace transforms
