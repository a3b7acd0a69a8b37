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

}  // namespace

std::optional<Stray> find_stray(std::uint64_t samples, const LabelAt& label_at) {
  constexpr std::size_t most_classes = 1U << 20U;
  std::map<std::int64_t, LabelUse> uses;
  for (std::uint64_t index = 0; index < samples; ++index) {
    ++uses.try_emplace(label_at(index), LabelUse{index}).first->second.samples;
    if (uses.size() > most_classes) {
      return std::nullopt;
    }
  }
  constexpr std::uint64_t samples_per_stray = 100;
  constexpr std::uint64_t fewest_per_class = 2;
  std::uint64_t below = 0;
  std::uint64_t classes_below = 0;
  std::uint64_t most_used = 0;
  std::uint64_t last_used = 0;
  for (const auto& [label, use] : uses) {
    const std::int64_t expected = uses.begin()->first + static_cast<std::int64_t>(classes_below);
    if (label != expected) {
      const bool few = samples - below <= std::max<std::uint64_t>(1, samples / samples_per_stray);
      if (few && classes_below > 1 && below >= fewest_per_class * classes_below) {
        return Stray{use.first_sample,
                     fmt::format("{} of {} samples have labels from {} to {}", below, samples,
                                 uses.begin()->first, expected - 1),
                     classes_below > 2 && 4 * last_used <= most_used};
      }
      break;
    }
    below += use.samples;
    ++classes_below;
    last_used = use.samples;
    most_used = std::max(most_used, last_used);
  }
  return std::nullopt;
}

std::int64_t count_classes(const Labels& labels, std::optional<std::int64_t> stated) {
  const auto out_of_range = [&](std::uint64_t index, const std::string& why) {
    return stoker::BadInput(
        fmt::format("sample {} of {} has the label {}, which is out of range: {}", index,
                    labels.path, labels.at(index), why),
        labels.option);
  };
  std::int64_t highest = -1;
  for (std::uint64_t index = 0; index < labels.count; ++index) {
    const std::int64_t label = labels.at(index);
    if (label < 0) {
      throw out_of_range(
          index, "labels start at 0; fix the file, or set classes = 0 if they are plain numbers");
    }
    if (stated && label >= *stated) {
      throw out_of_range(
          index, fmt::format("classes = {} allows 0 to {}; fix the file, or raise that", *stated,
                             *stated - 1));
    }
    highest = std::max(highest, label);
  }
  if (const std::optional<Stray> stray =
          stated ? std::nullopt : find_stray(labels.count, labels.at);
      stray && !stray->follows_tail) {
    throw out_of_range(stray->sample,
                       fmt::format("{}; fix the file or, if it is right, set classes = {}",
                                   stray->others, highest + 1));
  }
  return stated.value_or(highest + 1);
}

std::int64_t count_classes_if_any(const Labels& labels, std::optional<std::int64_t> stated) {
  bool are_plain = stated == 0;
  for (std::uint64_t index = 0; !stated && !are_plain && index < labels.count; ++index) {
    are_plain = labels.at(index) < 0 || labels.at(index) > INT32_MAX;
  }
  return are_plain ? 0 : count_classes(labels, stated);
}

}  // namespace datasets
