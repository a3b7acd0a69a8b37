#include "sounds/sound.hpp"

#include <cmath>
#include <numeric>

#include "common/bytes.hpp"
#include "common/survey.hpp"

namespace datasets {
namespace {

struct Frames {
  std::uint64_t first;
  std::uint64_t count;
};

Frames frames_in(const Recording& recording, const Segment& segment) {
  constexpr double spare_seconds = 0.05;  // since manifests round their times
  const auto rate = static_cast<double>(recording.rate);
  const auto all = static_cast<double>(recording.frames);
  const double scale = segment.counts_samples ? 1 : rate;
  const double start = std::round(std::max(segment.start, 0.0) * scale);
  const double stop = segment.stop < 0 ? all : std::round(segment.stop * scale);
  if (all == 0) {
    refuse("holds no sound; remove it");
  }
  if (start >= std::min(stop, all) || stop > all + spare_seconds * rate) {
    refuse(
        "has {} samples ({:.3f} s), but its segment is from sample {} to {}; fix the manifest, or "
        "set `segment_unit`",
        all, all / rate, start, stop);
  }
  return {static_cast<std::uint64_t>(start),
          static_cast<std::uint64_t>(std::min(stop, all) - start)};
}

}  // namespace

stoker::OptionList SoundReader::options() {
  using stoker::Option;
  return {Option::integer("sample_rate",
                          "The sample rate in Hz. Audio files with another rate are resampled. "
                          "The default is the rate of the training set's first file.")
              .at_least(1)
              .at_most(1e7),
          Option::integer("channels",
                          "The number of audio channels. With 1, each file's channels are "
                          "averaged. With more than 1, each file must have that many channels, "
                          "or be mono.")
              .defaults_to("1")
              .at_least(1)
              .at_most(1024)};
}

SoundReader::SoundReader(const stoker::Context& context, const std::string& field_name,
                         const std::function<std::uint64_t()>& first_rate)
    : rate_(context.options.get<std::uint64_t>("sample_rate", 0)),
      channels_(context.options.get<std::size_t>("channels")) {
  require_sound_codec();
  const stoker_field* trained =
      context.training != nullptr ? stoker::find_field(*context.training, field_name) : nullptr;
  if (rate_ == 0) {
    rate_ = trained != nullptr && trained->rate > 0 ? static_cast<std::uint64_t>(trained->rate)
                                                    : first_rate();
  }
}

stoker::Field SoundReader::field(const std::string& name, const std::string& source) const {
  stoker::Field field{name, stoker::f32, {stoker::varying}, 0, source};
  if (channels_ > 1) {
    field.shape = {static_cast<std::int64_t>(channels_), stoker::varying};
  }
  field.rate = static_cast<double>(rate_);
  return field;
}

stoker::Shape SoundReader::shape_for(const Recording& recording, std::uint64_t frames) const {
  constexpr double most_values = 1U << 30U;
  const double growth =
      std::max(1.0, static_cast<double>(rate_) / static_cast<double>(recording.rate));
  if (static_cast<double>(frames) * growth *
          static_cast<double>(std::max(channels_, recording.channels)) >
      most_values) {
    refuse("has {} samples at {} Hz, and the limit for a clip is 2^30 values; list it in segments",
           frames, recording.rate);
  }
  if (channels_ > 1 && recording.channels > 1 && recording.channels != channels_) {
    refuse("has {} channels, and `channels` is {}; set that to 1, to average them",
           recording.channels, channels_);
  }
  stoker::Shape shape = field("", "").shape;
  shape.back() = static_cast<std::int64_t>((frames * rate_ + recording.rate - 1) / recording.rate);
  return shape;
}

stoker::Shape SoundReader::measure(std::string_view file, const Segment& segment) const {
  const std::unique_ptr<Recording> recording = open_recording(file);
  return shape_for(*recording, frames_in(*recording, segment).count);
}

void SoundReader::read(std::string_view file, const Segment& segment, stoker::Sample out,
                       std::size_t field) {
  const std::unique_ptr<Recording> recording = open_recording(file);
  const auto [first, count] = frames_in(*recording, segment);
  const std::span<float> values = out.field<float>(field, shape_for(*recording, count));
  const std::size_t stored = recording->channels;
  const std::size_t length = values.size() / channels_;
  frames_.resize(count * stored);
  recording->read(first, frames_);
  channel_.resize(count);
  for (std::size_t channel = 0; channel < channels_; ++channel) {
    const std::span<float> wanted = values.subspan(channel * length, length);
    const std::span<float> plain = recording->rate == rate_ ? wanted : channel_;
    for (std::size_t at = 0; at < count; ++at) {
      const float* frame = &frames_[at * stored];
      plain[at] = stored == channels_
                      ? frame[channel]
                      : std::accumulate(frame, frame + stored, 0.0F) / static_cast<float>(stored);
    }
    if (recording->rate != rate_) {
      resample(plain, recording->rate, wanted, rate_);
    }
  }
}

std::uint64_t first_rate_among(std::uint64_t count,
                               const std::function<std::uint64_t(std::uint64_t)>& rate_of) {
  for (const std::uint64_t index : surveyed_among(count)) {
    try {
      return rate_of(index);
    } catch (const stoker::BadInput&) {
      continue;
    }
  }
  return rate_of(0);
}

}  // namespace datasets
