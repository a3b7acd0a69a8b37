#include "common/classes.hpp"

#include <fmt/core.h>

#include <map>
#include <stoker/cpp/error.hpp>

namespace datasets {
namespace {

struct LabelUse {
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 0;
};

using LabelUses = std::map<std::int64_t, LabelUse>;

// One stray 255 among ten classes would silently give a model with 256 outputs. So refuse a few
// labels that lie above a gap, when all below it form an unbroken range of well-used classes.
void refuse_strays(const LabelUses& uses, const Labels& labels) {
  const std::uint64_t samples = labels.count;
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
            fmt::format("{} of {} has the label {}, which is out of range: {} of {} samples "
                        "have labels from {} to {}; "
                        "mend the file or, if it is right, set {} = {}",
                        labels.name_of(use.first_sample), labels.path, label, below, samples,
                        uses.begin()->first, expected - 1, labels.count_option,
                        uses.rbegin()->first + 1),
            labels.option);
      }
      return;
    }
    below += use.samples;
    ++classes_below;
  }
}

}  // namespace

std::int64_t count_classes(const Labels& labels, std::optional<std::int64_t> stated) {
  constexpr std::size_t most_classes = 1U << 20U;
  LabelUses uses;
  for (std::uint64_t index = 0; index < labels.count; ++index) {
    const std::int64_t label = labels.at(index);
    if (label < 0 || (stated && label >= *stated)) {
      throw stoker::BadInput(
          fmt::format(
              "{} of {} has the label {}, which is out of range: {}", labels.name_of(index),
              labels.path, label,
              label < 0
                  ? "labels start at 0; mend the file, or set classes = 0 if they are plain numbers"
                  : fmt::format("classes = {} allows 0 to {}; mend the file, or raise that",
                                *stated, *stated - 1)),
          labels.option);
    }
    ++uses.try_emplace(label, LabelUse{index}).first->second.samples;
    if (!stated && uses.size() > most_classes) {
      return 0;
    }
  }
  if (stated || uses.empty()) {
    return stated.value_or(0);
  }
  refuse_strays(uses, labels);
  return uses.rbegin()->first + 1;
}

}  // namespace datasets
