#include "classes.hpp"

#include <fmt/core.h>

#include <map>

namespace idx {
namespace {

struct LabelUse {
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 0;
};

using LabelUses = std::map<std::int64_t, LabelUse>;

// One stray 255 among ten classes would silently give a model with 256 outputs. So refuse a few
// labels that lie above a gap, when all below it form an unbroken range of well-used classes.
void refuse_strays(const LabelUses& uses, std::uint64_t samples, const std::string& path) {
  constexpr std::uint64_t samples_per_stray = 100;
  constexpr std::uint64_t fewest_per_class = 2;
  std::uint64_t below = 0;
  std::uint64_t classes_below = 0;
  for (const auto& [label, use] : uses) {
    const std::int64_t expected = uses.begin()->first + static_cast<std::int64_t>(classes_below);
    if (label != expected) {
      const bool few = samples - below <= std::max<std::uint64_t>(1, samples / samples_per_stray);
      if (few && classes_below > 1 && below >= fewest_per_class * classes_below) {
        throw stoker::BadInput(
            fmt::format("sample {} of {} has the label {}, which is out of range: {} of {} samples "
                        "have labels from {} to {}; "
                        "mend the file or, if it is right, set classes = {}",
                        use.first_sample, path, label, below, samples, uses.begin()->first,
                        expected - 1, uses.rbegin()->first + 1),
            "labels");
      }
      return;
    }
    below += use.samples;
    ++classes_below;
  }
}

}  // namespace

std::int64_t count_classes(const Array& labels, const std::string& path,
                           std::optional<std::int64_t> stated) {
  LabelUses uses;
  for (std::uint64_t index = 0; index < labels.samples(); ++index) {
    const std::int64_t label = labels.label(index);
    if (label < 0 || (stated && label >= *stated)) {
      throw stoker::BadInput(
          fmt::format(
              "sample {} of {} has the label {}, which is out of range: {}", index, path, label,
              label < 0
                  ? "labels start at 0; mend the file, or set classes = 0 if they are plain numbers"
                  : fmt::format("classes = {} allows 0 to {}; mend the file, or raise that",
                                *stated, *stated - 1)),
          "labels");
    }
    ++uses.try_emplace(label, LabelUse{index}).first->second.samples;
  }
  if (stated || uses.empty()) {
    return stated.value_or(0);
  }
  refuse_strays(uses, labels.samples(), path);
  return uses.rbegin()->first + 1;
}

}  // namespace idx
