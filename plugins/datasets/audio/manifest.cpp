#include "audio/manifest.hpp"

#include <cmath>

#include "audio/records.hpp"
#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

using Keys = std::vector<std::string>;

Keys path_keys(const ManifestRules& rules) {
  return rules.audio.empty() ? Keys{"wav",       "audio_filepath", "audio",     "path",    "file",
                                    "file_path", "filepath",       "file_name", "filename"}
                             : Keys{rules.audio};
}

class ManifestReader {
 public:
  ManifestReader(std::string_view text, const ManifestRules& rules)
      : rules_(&rules), records_(text, path_keys(rules)), labels_(text) {}

  Manifest run(const std::function<void()>& progress) {
    records_.for_each([&] {
      if (manifest_.timings.empty()) {
        choose_keys();
      }
      read_entry();
      progress();
    });
    if (manifest_.timings.empty()) {
      refuse("lists no clips; give it an entry for each");
    }
    if (has_offsets_ && rules_->unit == "samples") {
      throw stoker::BadInput(
          "has segments with an offset or a duration, which are seconds; give start and stop, or "
          "remove segment_unit",
          "segment_unit");
    }
    manifest_.counts_samples = rules_->unit == "auto" ? guess_unit() : rules_->unit == "samples";
    if (!label_key_.empty()) {
      manifest_.labels = labels_.interpret(
          rules_->labels,
          [&](std::string_view cell, std::uint64_t row) {
            return records_.read_number(cell, row, label_key_);
          },
          [&](std::uint64_t row) { return records_.place(row); });
    }
    return std::move(manifest_);
  }

 private:
  void choose_keys() {
    path_key_ = path_keys(*rules_).front();
    for (const std::string& key : path_keys(*rules_)) {
      if (records_.find(key) || records_.find(key + ".file")) {
        path_key_ = key;
        break;
      }
    }
    label_key_ = rules_->label.empty() && records_.find("label") ? "label" : rules_->label;
    text_key_ = rules_->text;
  }

  std::string_view required(const std::string& key, const char* option) const {
    if (const std::optional<std::string_view> value = records_.find(key)) {
      return *value;
    }
    throw stoker::BadInput(
        fmt::format("has no {} in {}, only {}; add it, or set `{}` to one of those", in_quotes(key),
                    records_.place(records_.number()), listed(records_.keys()), option),
        option);
  }

  std::optional<double> first_amount(std::initializer_list<std::string> keys) {
    for (const std::string& key : keys) {
      if (const std::optional<double> amount = records_.amount(key)) {
        return amount;
      }
    }
    return std::nullopt;
  }

  Timing read_timing() {
    constexpr double longest_length_in_seconds = 1000;  // a larger `length` counts samples
    const std::string inner = path_key_ + ".";
    const std::optional<double> length = records_.amount("length");
    const double seconds =
        records_.amount("duration")
            .value_or(length < longest_length_in_seconds ? length.value_or(-1) : -1);
    const std::optional<double> offset = first_amount({"offset", "start_time"});
    const std::optional<double> start =
        offset ? offset : first_amount({inner + "start", "start", "begin"});
    std::optional<double> stop = first_amount({inner + "stop", "stop"});
    has_stops_ = has_stops_ || stop;
    // In SpeechBrain, start == stop means from there to the end of the file.
    if (stop && start == stop) {
      return {*start, -1, seconds};
    }
    stop = stop ? stop : first_amount({inner + "end", "end", "end_time"});
    const bool ends_by_duration = start && !stop && seconds >= 0;
    has_offsets_ = has_offsets_ || offset || ends_by_duration;
    stop = ends_by_duration ? *start + seconds : stop;
    if (stop && *stop <= start.value_or(0)) {
      refuse("has a segment from {} to {} in {}; it must end after its start", start.value_or(0),
             *stop, records_.place(records_.number()));
    }
    return {start.value_or(-1), stop.value_or(-1), seconds};
  }

  void read_entry() {
    const bool is_nested = records_.find(path_key_ + ".file").has_value();
    const std::string_view path = required(is_nested ? path_key_ + ".file" : path_key_, "audio");
    if (path.empty() || path.find('\0') != std::string_view::npos) {
      refuse("has no file's path in {}; give one, or remove that entry",
             records_.place(records_.number()));
    }
    manifest_.paths.add(path);
    manifest_.timings.push_back(read_timing());
    if (!text_key_.empty()) {
      manifest_.texts.add(required(text_key_, "text"));
    }
    if (!label_key_.empty()) {
      const std::string_view label = required(label_key_, "label");
      if (rules_->labels.is_missing(label)) {
        refuse(
            R"(has no label in {}, only {}; give one or, if that is a class, set label_kind = "names")",
            records_.place(records_.number()), in_quotes(label));
      }
      labels_.add(label, records_.number());
    }
  }

  // Returns true for samples. SpeechBrain's start and stop count samples; other tools use seconds.
  bool guess_unit() const {
    constexpr double shortest_in_samples = 1000;
    double longest = 0;
    bool are_whole = true;
    for (const auto& [start, stop, seconds] : manifest_.timings) {
      longest = std::max(longest, stop < 0 ? start : stop - std::max(start, 0.0));
      are_whole = are_whole && std::trunc(start) == start && std::trunc(stop) == stop;
    }
    if (has_offsets_ || !are_whole || longest <= 0 ||
        (!has_stops_ && longest < shortest_in_samples)) {
      return false;
    }
    if (!has_stops_ || longest < shortest_in_samples) {
      throw stoker::BadInput(
          fmt::format(
              R"(has segments of up to {}, which may be seconds or samples; set segment_unit = "seconds" or "samples")",
              longest),
          "segment_unit");
    }
    return true;
  }

  const ManifestRules* rules_;
  Records records_;
  LabelColumn labels_;
  Manifest manifest_;
  std::string path_key_;
  std::string label_key_;
  std::string text_key_;
  bool has_offsets_ = false;
  bool has_stops_ = false;
};

}  // namespace

Manifest read_manifest(std::string_view text, const ManifestRules& rules,
                       const std::function<void()>& progress) {
  return ManifestReader(text, rules).run(progress);
}

std::string replace_placeholders(std::string path, const Placeholders& values) {
  for (const auto& [name, value] : values) {
    for (const std::string& mark : {"${" + name + "}", "{" + name + "}", "$" + name}) {
      if (const std::size_t at = path.find(mark); at != std::string::npos) {
        path.replace(at, mark.size(), value);
        break;
      }
    }
  }
  return path;
}

}  // namespace datasets
