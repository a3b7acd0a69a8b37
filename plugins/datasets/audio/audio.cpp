#include <cmath>
#include <filesystem>
#include <stoker/plugin.hpp>

#include "audio/manifest.hpp"
#include "common/bytes.hpp"
#include "common/file_bytes.hpp"
#include "common/options.hpp"
#include "common/survey.hpp"
#include "sounds/sound.hpp"
#include "tables/encoding.hpp"

namespace datasets {
namespace {

class Audio {
 public:
  static constexpr const char* help =
      "WAV and FLAC clips that are listed in a CSV or JSON manifest. The field x is the "
      "waveform, y the label, and text the transcript.";

  static stoker::OptionList options() {
    using stoker::Option;
    return joined(
        {{Option::path("manifest",
                       "The file that lists the clips. The file may be a table such as CSV, JSON "
                       "lines, a JSON array, or SpeechBrain's JSON.")
              .required()
              .resumable(),
          Option::path("root",
                       "The folder that the manifest's relative paths start from, and that "
                       "$data_root stands for. The default is the manifest's folder.")
              .resumable(),
          Option::path("replacements",
                       "The folder for each further placeholder in the manifest's paths. A "
                       "placeholder is written as $name or {name}.")
              .table()
              .resumable(),
          Option::text("audio",
                       "The manifest's key or column that holds the audio file's path. By "
                       "default Stoker looks for common names, such as wav, audio_filepath, "
                       "audio, path and file."),
          Option::text("label",
                       "The manifest's key or column that holds the label, which becomes the "
                       R"(field y. The default is "label", if the manifest has that key.)"),
          Option::text("text",
                       "The manifest's key or column that holds the transcript. The transcript's "
                       "UTF-8 bytes become the field text."),
          Option::text("segment_unit",
                       "The unit of the manifest's start, stop and end values. The values of "
                       "offset and duration are always in seconds.")
              .words({"auto", "seconds", "samples"})
              .defaults_to("auto"),
          encoding_option()},
         SoundReader::options(),
         LabelRules::options()});
  }

  explicit Audio(const stoker::Context& context)
      : manifest_(context.options.get<std::string>("manifest")),
        root_(context.options.get("root", std::filesystem::path(manifest_).parent_path().string())),
        placeholders_(placeholders_of(context.options)),
        index_(context, context.training != nullptr ? "audio to evaluate" : "audio",
               [&](IndexWriter& writer) { build_index(context, writer); }),
        paths_(index_.next_texts()),
        timings_(index_.next<Timing>()),
        counts_samples_(index_.next_number() != 0),
        texts_(index_.next_texts()),
        labels_(index_.next_number() != 0 ? std::optional(StoredLabels(index_)) : std::nullopt),
        reader_(context, "x", [&] { return first_rate(); }) {
    Index survey(
        context, fmt::format("audio's survey at {} Hz", reader_.rate()), [&](IndexWriter& writer) {
          first_rate();  // reports a wrong root before the run starts
          writer.add(usual_shape_of(size(), [&](std::uint64_t index) { return measure(index); }));
        });
    usual_shape_ = survey.next<std::int64_t>();
  }

  stoker::Fields fields() const {
    stoker::Fields all{reader_.field("x", manifest_)};
    all.front().usual_shape.assign(usual_shape_.begin(), usual_shape_.end());
    if (labels_) {
      all.push_back(labels_->field(manifest_));
    }
    if (texts_.size() > 0) {
      all.push_back({"text", stoker::u8, {stoker::varying}, 0, manifest_});
    }
    return all;
  }

  std::uint64_t size() const { return paths_.size(); }
  std::int64_t label(std::uint64_t index) const {
    return labels_ ? labels_->class_of(index) : INT64_MIN;
  }

  std::string name(std::uint64_t index) const {
    const std::string path = replace_placeholders(std::string(paths_[index]), placeholders_);
    return path.starts_with('/') ? path : root_ + "/" + path;
  }

  // If the manifest states the duration, the file need not be opened.
  std::uint64_t length(std::uint64_t index, std::size_t field) const {
    if (field > 0) {
      return texts_[index].size();
    }
    const Timing& timing = timings_[index];
    const double stated = std::min(timing.seconds * static_cast<double>(reader_.rate()), 0x1p62);
    return stated > 0 && timing.stop < 0 ? static_cast<std::uint64_t>(std::llround(stated))
                                         : static_cast<std::uint64_t>(measure(index).back());
  }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) {
    const MappedFile file(name(index), "");
    about("it", "", [&] { reader_.read(file.bytes(), segment(index), out, 0); });
    if (labels_) {
      labels_->write(index, out, 1);
    }
    if (texts_.size() > 0) {
      std::ranges::copy(
          texts_[index],
          out.field<std::uint8_t>(labels_ ? 2 : 1, {std::ssize(texts_[index])}).begin());
    }
  }

  std::string fingerprint() const {
    Fingerprint fingerprint;
    fingerprint.add(text_of(std::as_bytes(timings_)));
    if (labels_) {
      labels_->add_to(fingerprint);
    }
    for (std::uint64_t index = 0; index < size(); ++index) {
      fingerprint.add(texts_.size() > 0 ? texts_[index] : "");
      // The folder is left out, since it changes when the data moves.

      fingerprint.add(paths_[index].substr(paths_[index].rfind('/') + 1));
    }
    for (const std::uint64_t index : surveyed_among(size())) {
      fingerprint.add_glimpse(name(index));
    }
    return fingerprint.text();
  }

 private:
  Placeholders placeholders_of(const stoker::Options& options) const {
    Placeholders values{{"data_root", root_}, {"data_folder", root_}};
    if (options.has("replacements")) {
      const auto given = options.get<stoker::Options>("replacements");
      for (const std::string& key : given.keys()) {
        values[key] = given.get<std::string>(key.c_str());
      }
    }
    return values;
  }

  void build_index(const stoker::Context& context, IndexWriter& writer) const {
    const stoker::Options& options = context.options;
    const ManifestRules rules{options.get<std::string>("audio", ""),
                              options.get<std::string>("label", ""),
                              options.get<std::string>("text", ""), LabelRules::of(context),
                              options.get<std::string>("segment_unit")};
    require_sound_codec();
    const MappedFile file(manifest_, "manifest");
    std::string unpacked;
    std::string converted;
    const Manifest manifest = about(manifest_, "manifest", [&] {
      return read_manifest(as_utf8(gunzipped(file.bytes(), unpacked),
                                   options.get<std::string>("encoding"), converted),
                           rules, [&] { context.host.progress(); });
    });
    writer.add(manifest.paths);
    writer.add(manifest.timings);
    writer.add_number(manifest.counts_samples ? 1 : 0);
    writer.add(manifest.texts);
    writer.add_number(manifest.labels ? 1 : 0);
    if (manifest.labels) {
      manifest.labels->write_to(writer);
    }
  }

  Segment segment(std::uint64_t index) const {
    return {timings_[index].start, timings_[index].stop, counts_samples_};
  }

  stoker::Shape measure(std::uint64_t index) const {
    const MappedFile file(name(index), "");
    return about("it", "", [&] { return reader_.measure(file.bytes(), segment(index)); });
  }

  std::uint64_t first_rate() const {
    return first_rate_among(size(), [&](std::uint64_t index) {
      const MappedFile file(name(index), "root");
      return about(name(index), "manifest", [&] { return open_recording(file.bytes())->rate; });
    });
  }

  std::string manifest_;
  std::string root_;
  Placeholders placeholders_;
  Index index_;
  Texts paths_;
  std::span<const Timing> timings_;
  bool counts_samples_;
  Texts texts_;
  std::optional<StoredLabels> labels_;
  SoundReader reader_;
  std::span<const std::int64_t> usual_shape_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("audio", datasets::Audio)
