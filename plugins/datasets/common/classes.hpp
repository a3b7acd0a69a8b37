#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace datasets {

using LabelAt = std::function<std::int64_t(std::uint64_t sample)>;

struct Stray {
  std::uint64_t sample;
  std::string others;  // "99 of 100 samples have labels from 0 to 9"
  bool follows_tail;   // The others become rare towards their highest, as counts do.
};

// One stray 255 among ten classes would silently give a model with 256 outputs. This finds the
// first of a few labels that lie above a gap, when all below it form an unbroken range of well-used
// classes.
std::optional<Stray> find_stray(std::uint64_t samples, const LabelAt& label_at);

struct Labels {
  std::uint64_t count;
  LabelAt at;
  // For messages.
  std::string path;
  std::string option;
};

// The number of classes: `stated`, or else one more than the highest label. Throws, naming the
// sample, if one is out of range, or a stray that follows no tail.
std::int64_t count_classes(const Labels& labels, std::optional<std::int64_t> stated);

// Likewise, but unless it is stated, 0 where a label is negative or too large to be a class.
std::int64_t count_classes_if_any(const Labels& labels, std::optional<std::int64_t> stated);

}  // namespace datasets
