#include <numbers>
#include <numeric>

#include "common/picture.hpp"
#include "log_mel/mel_bands.hpp"
#include "log_mel/spectrum.hpp"

namespace transforms {
namespace {

class LogMel {
 public:
  static constexpr const char* help =
      "Turns audio into a log-mel spectrogram of shape [mels, frames]: the natural logarithm of "
      "torchaudio's MelSpectrogram.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::integer("n_mels", "The number of mel bands.")
            .defaults_to("80")
            .at_least(1)
            .at_most(4096),
        Option::integer("win_length",
                        "The length of the Hann window, in samples. The default is `n_fft` if "
                        "that is set, and otherwise 25 ms.")
            .at_least(2)
            .at_most(1 << 20),
        Option::integer("n_fft",
                        "The size of the FFT, which must be even. The default is the window's "
                        "length, rounded up to an even number.")
            .at_least(2)
            .at_most(1 << 20),
        Option::integer("hop_length",
                        "The number of samples from one frame to the next. The default is 10 ms.")
            .at_least(1),
        Option::real("f_min", "The lowest frequency of the mel bands, in Hz.")
            .defaults_to("0")
            .at_least(0),
        Option::real("f_max",
                     "The highest frequency of the mel bands, in Hz. The default is half the "
                     "sample rate.")
            .at_least(1),
        Option::text("mel_scale", R"(The formula for the mel scale. "slaney" also normalises )"
                                  "the bands to equal areas, as librosa does.")
            .words({"htk", "slaney"})
            .defaults_to("htk"),
        Option::real("floor",
                     "The minimum power. Lower values are raised to this minimum before the "
                     "logarithm is taken.")
            .defaults_to("1e-10")
            .at_least(1e-37),
        Option::real("sample_rate",
                     "The audio's sample rate in Hz. Set `sample_rate` only if the dataset "
                     "doesn't provide the rate.")
            .at_least(1)
            .at_most(1e7)};
  }

  explicit LogMel(const stoker::Context& context)
      : options_(context.options), host_(context.host), floor_(options_.get<float>("floor")) {}

  stoker::Field describe(stoker::Field field) {
    if (!stoker::same_dtype(field.dtype, stoker::f32) || field.shape.empty()) {
      throw stoker::BadInput(
          "it needs sound as float32, but " + text_of(field) +
          R"(; put { plugin = "cast", dtype = "float32", scale = true } before it)");
    }
    const double rate = options_.get("sample_rate", field.rate);
    if (rate == 0 || (field.rate > 0 && rate != field.rate)) {
      throw stoker::BadInput(
          rate == 0
              ? "the dataset doesn't say at what rate its sound is; set `sample_rate`"
              : "the sound is at " + std::to_string(std::lround(field.rate)) +
                    " Hz; to resample it, set the dataset's `sample_rate`, and remove this one",
          "sample_rate");
    }
    plan_frames(rate);
    plan_bands(rate);
    field.shape = spectral(field.shape);
    field.rate = rate / static_cast<double>(hop_);
    field.names.clear();
    return field;
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) {
    const auto length = static_cast<std::size_t>(edit.shape().back());
    if (length == 0) {
      throw stoker::BadInput("it holds no sound; remove it");
    }
    const stoker::Shape shape = spectral(edit.shape());
    const auto frames = static_cast<std::size_t>(shape.back());
    float* to = edit.output<float>(shape).data();
    for (auto sound = edit.input<float>(); !sound.empty();
         sound = sound.subspan(length), to += bands_.size() * frames) {
      for (std::size_t frame = 0; frame < frames; ++frame) {
        cut_frame(sound.first(length), static_cast<std::int64_t>(frame) * hop_);
        spectrum_(frame_, powers_);
        for (std::size_t number = 0; const Band& band : bands_) {
          const float power = std::inner_product(band.weights.begin(), band.weights.end(),
                                                 powers_.data() + band.first_bin, 0.0F);
          to[number++ * frames + frame] = std::log(std::max(power, floor_));
        }
      }
    }
  }

 private:
  void plan_frames(double rate) {
    const auto in_samples = [&](double seconds) {
      return std::max<std::size_t>(static_cast<std::size_t>(std::lround(seconds * rate)), 2);
    };
    const std::size_t length = options_.get("win_length", options_.get("n_fft", in_samples(0.025)));
    const std::size_t size = options_.get("n_fft", length + length % 2);
    if (size < length || size % 2 != 0) {
      throw stoker::BadInput("it must be even, and win_length at least", "n_fft");
    }
    hop_ = options_.get("hop_length", static_cast<std::int64_t>(in_samples(0.01)));
    window_.assign(size, 0);
    for (std::size_t at = 0; at < length; ++at) {
      window_[(size - length) / 2 + at] =
          static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(at) /
                                                  static_cast<double>(length)));
    }
    frame_.resize(size);
    powers_.resize(size / 2 + 1);
    spectrum_ = power_spectrum(size);
  }

  void plan_bands(double rate) {
    const auto lowest = options_.get<double>("f_min");
    const double highest = options_.get("f_max", rate / 2);
    if (lowest >= highest || highest > rate / 2) {
      throw stoker::BadInput("it must be above f_min, and at most " +
                                 std::to_string(std::lround(rate / 2)) + ", half the sample rate",
                             "f_max");
    }
    const bool is_first = bands_.empty();
    bands_ = MelScale{options_.get<std::string>("mel_scale") == "slaney"}.bands(
        options_.get<std::size_t>("n_mels"), lowest, highest,
        rate / static_cast<double>(frame_.size()), powers_.size());
    if (is_first &&
        std::ranges::any_of(bands_, [](const Band& band) { return band.weights.empty(); })) {
      host_.warn(
          "some bands are too narrow to hold a frequency, and stay at the floor; lower n_mels, or "
          "raise n_fft");
    }
  }

  stoker::Shape spectral(stoker::ShapeView shape) const {
    stoker::Shape result(shape.begin(), shape.end() - 1);
    result.insert(result.end(),
                  {std::ssize(bands_),
                   shape.back() == stoker::varying ? stoker::varying : 1 + shape.back() / hop_});
    return result;
  }

  // Beyond its ends, the sound is mirrored.
  void cut_frame(std::span<const float> sound, std::int64_t centre) {
    const std::int64_t last = std::ssize(sound) - 1;
    for (std::int64_t place = centre - std::ssize(frame_) / 2, at = 0; at < std::ssize(frame_);
         ++at, ++place) {
      const std::int64_t folded = place >= 0 && place <= last
                                      ? place
                                      : std::abs(place) % std::max<std::int64_t>(2 * last, 1);
      frame_[static_cast<std::size_t>(at)] =
          window_[static_cast<std::size_t>(at)] *
          sound[static_cast<std::size_t>(std::min(folded, 2 * last - folded))];
    }
  }

  stoker::Options options_;
  stoker::Host host_;
  float floor_;
  std::int64_t hop_ = 1;
  std::vector<float> window_;
  std::vector<Band> bands_;
  PowerSpectrum spectrum_;
  std::vector<float> frame_;
  std::vector<float> powers_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("log_mel", transforms::LogMel)
