// The build takes sndfile.cpp, or no_codec.cpp if it lacks libsndfile or the SoX resampler.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace datasets {

// Throws if this build has no sound codec.
void require_sound_codec();

// A sound file. A frame has a value for each channel, from -1 to 1.
class Recording {
 public:
  Recording() = default;
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  virtual ~Recording() = default;

  virtual void read(std::uint64_t first_frame, std::span<float> values) = 0;

  std::uint64_t rate = 0;
  std::size_t channels = 0;
  std::uint64_t frames = 0;
};

// The argument must outlive the result.
std::unique_ptr<Recording> open_recording(std::string_view file);

// Resamples one channel. It fills all of `to`, with zeros beyond the sound's end.
void resample(std::span<const float> from, std::uint64_t from_rate, std::span<float> to,
              std::uint64_t to_rate);

}  // namespace datasets
