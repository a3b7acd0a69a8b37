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
  bool follows_tail;   // The other labels get rarer towards the highest, as counts do.
};

// One stray 255 among ten classes would silently give a model with 256 outputs. This function finds
// the lowest of a few labels above a gap, if the labels below the gap form an unbroken range of
// well-used classes.
std::optional<Stray> find_stray(std::uint64_t samples, const LabelAt& label_at);

struct Labels {
  std::uint64_t count;
  LabelAt at;
  // Error messages name this path and option.
  std::string path;
  std::string option;
};

// Returns the number of classes: `stated`, or else the highest label + 1. Throws, naming the
// sample, if a label is out of range, or is a Stray without `follows_tail`.
std::int64_t count_classes(const Labels& labels, std::optional<std::int64_t> stated);

// Like count_classes(), but without `stated`, a negative or huge label makes it return 0.
std::int64_t count_classes_if_any(const Labels& labels, std::optional<std::int64_t> stated);

}  // namespace datasets
