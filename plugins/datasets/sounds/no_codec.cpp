#include "common/bytes.hpp"
#include "sounds/codec.hpp"

namespace datasets {

void require_sound_codec() {
  refuse(
      "this Stoker was built without libsndfile or the SoX resampler, which audio needs; install "
      "both (in "
      "Debian: libsndfile1-dev and libsoxr-dev), and build it again");
}

std::unique_ptr<Recording> open_recording(std::string_view /*file*/) {
  require_sound_codec();
  return nullptr;
}

void resample(std::span<const float> /*from*/, std::uint64_t /*from_rate*/, std::span<float> /*to*/,
              std::uint64_t /*to_rate*/) {
  require_sound_codec();
}

}  // namespace datasets
