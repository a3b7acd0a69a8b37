#include <sndfile.h>
#include <soxr.h>

#include <algorithm>

#include "common/bytes.hpp"
#include "sounds/codec.hpp"

namespace datasets {
namespace {

class SndfileRecording : public Recording {
 public:
  explicit SndfileRecording(std::string_view file) : file_(file) {
    SF_VIRTUAL_IO access{
        [](void* self) { return static_cast<sf_count_t>(owner_of(self).file_.size()); }, seek,
        take_bytes, nullptr, [](void* self) { return owner_of(self).position_; }};
    SF_INFO info{};
    sound_.reset(sf_open_virtual(&access, SFM_READ, &info, this));
    if (!sound_) {
      refuse(
          "is no WAV or FLAC file, or is damaged: {}; convert or remove it",
          file.starts_with("RIFF") ? sf_strerror(nullptr) : guess_kind(file, sf_strerror(nullptr)));
    }
    rate = static_cast<std::uint64_t>(info.samplerate);
    channels = static_cast<std::size_t>(info.channels);
    frames = static_cast<std::uint64_t>(info.frames);
    refuse_if_cut_short();
    if (info.frames == SF_COUNT_MAX) {
      refuse(
          "doesn't say how long it is, as when it was written to a pipe; encode it again, to a "
          "file");
    }
  }

  void read(std::uint64_t first_frame, std::span<float> values) override {
    const auto first = static_cast<sf_count_t>(first_frame);
    const auto count = static_cast<sf_count_t>(values.size());
    if ((first > 0 && sf_seek(sound_.get(), first, SEEK_SET) != first) ||
        sf_read_float(sound_.get(), values.data(), count) != count ||
        sf_error(sound_.get()) != SF_ERR_NO_ERROR) {
      refuse(
          "is truncated or damaged: not all of its {} samples can be read; copy or download it "
          "again",
          frames);
    }
  }

 private:
  static SndfileRecording& owner_of(void* self) { return *static_cast<SndfileRecording*>(self); }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    SndfileRecording& owner = owner_of(self);
    const auto size = static_cast<sf_count_t>(owner.file_.size());
    const sf_count_t from = whence == SEEK_END ? size : owner.position_;
    return owner.position_ = std::clamp<sf_count_t>(
               (whence == SEEK_SET ? 0 : from) + std::clamp(offset, -size, size), 0, size);
  }

  static sf_count_t take_bytes(void* to, sf_count_t bytes, void* self) {
    SndfileRecording& owner = owner_of(self);
    const auto taken = static_cast<sf_count_t>(
        owner.file_.copy(static_cast<char*>(to), static_cast<std::size_t>(bytes),
                         static_cast<std::size_t>(owner.position_)));
    owner.position_ += taken;
    return taken;
  }

  // libsndfile silently shortens a truncated WAV. A WAV written to a pipe claims about 2 or 4 GB.
  void refuse_if_cut_short() const {
    constexpr std::uint64_t piped_bytes = 0x7FFF0000;
    const std::size_t at = file_.starts_with("RIFF") ? file_.substr(0, 1U << 16U).find("data")
                                                     : std::string_view::npos;
    SF_CHUNK_INFO chunk{"data", 4, 0, nullptr};
    if (at != std::string_view::npos &&
        sf_get_chunk_size(sf_get_chunk_iterator(sound_.get(), &chunk), &chunk) == SF_ERR_NO_ERROR &&
        chunk.datalen < piped_bytes && chunk.datalen > file_.size() - at) {
      refuse_truncated(fmt::format("it promises {} bytes of sound, and has {} in all",
                                   chunk.datalen, file_.size()));
    }
  }

  struct Close {
    void operator()(SNDFILE* sound) const { sf_close(sound); }
  };

  std::string_view file_;
  sf_count_t position_ = 0;
  std::unique_ptr<SNDFILE, Close> sound_;
};

}  // namespace

void require_sound_codec() {}

std::unique_ptr<Recording> open_recording(std::string_view file) {
  return std::make_unique<SndfileRecording>(file);
}

void resample(std::span<const float> from, std::uint64_t from_rate, std::span<float> to,
              std::uint64_t to_rate) {
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  std::size_t written = 0;
  if (const soxr_error_t error = soxr_oneshot(
          static_cast<double>(from_rate), static_cast<double>(to_rate), 1, from.data(), from.size(),
          nullptr, to.data(), to.size(), &written, nullptr, &quality, &one_thread)) {
    refuse("can't be resampled from {} to {} Hz: {}; convert it", from_rate, to_rate, error);
  }
  std::ranges::fill(to.subspan(written), 0.0F);
}

}  // namespace datasets
