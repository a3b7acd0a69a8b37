#include "data/order/class_index.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stoker/cpp/rng.hpp>

#include "data/order/labels.hpp"
#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"

namespace stoker::data {
namespace {

constexpr const char* class_index_key = "classes";
constexpr std::int64_t most_classes = 1 << 26;

plugin::PluginFailure bad_weights(const std::string& text) {
  return {Failure::Kind::input, "data.class_weights " + text, "data", "class_weights"};
}

// Balancing doesn't depend on the classes' numbers, so it accepts labels such as -1 and 1.
void number_from_zero(std::vector<std::int64_t>& labels, const std::vector<double>& weights) {
  std::int64_t lowest = 0;
  for (const std::int64_t label : labels) {
    lowest = label == no_class ? lowest : std::min(lowest, label);
  }
  if (lowest < 0 && (!weights.empty() || lowest < -most_classes)) {
    throw bad_weights(fmt::format(
        R"(counts classes from 0, but a label is {}; renumber them, or choose "balanced")",
        lowest));
  }
  for (std::int64_t& label : labels) {
    label -= label == no_class || label >= most_classes ? 0 : lowest;
  }
}

// Returns the cache entry: the number of classes, each class's start, and the sorted samples.
std::vector<std::uint64_t> sorted_by_class(std::vector<std::int64_t> labels,
                                           const std::vector<double>& weights) {
  number_from_zero(labels, weights);
  const std::int64_t highest = std::ranges::max(labels);
  if (highest == no_class) {
    throw bad_weights("finds no sample with a class; check the labels of data.train");
  }
  if (highest >= most_classes) {
    throw bad_weights(fmt::format(
        "needs classes that are numbered from 0, but the highest label is {}", highest));
  }
  const auto classes = static_cast<std::size_t>(highest + 1);
  if (!weights.empty() && weights.size() < classes) {
    throw bad_weights(fmt::format("has {}, but the labels go up to {}; give one for each class",
                                  counted(weights.size(), "weight"), highest));
  }
  std::vector<std::uint64_t> starts(classes + 1);
  bool has_weight = weights.empty();
  for (const std::int64_t label : labels) {
    if (label >= 0) {
      ++starts[static_cast<std::size_t>(label) + 1];
      has_weight = has_weight || weights[static_cast<std::size_t>(label)] > 0;
    }
  }
  if (!has_weight) {
    throw bad_weights("is 0 for every class that has samples; raise one");
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::uint64_t> stored{classes};
  stored.insert(stored.end(), starts.begin(), starts.end());
  const std::size_t first_member = stored.size();
  stored.resize(first_member + starts.back());
  for (std::uint64_t index = 0; index < labels.size(); ++index) {
    if (labels[index] >= 0) {
      stored[first_member + starts[static_cast<std::size_t>(labels[index])]++] = index;
    }
  }
  return stored;
}

}  // namespace

std::string ClassIndex::build(plugin::Dataset& dataset, const config::Settings& settings,
                              plugin::Services& services) {
  if (dataset.info().is_stream) {
    throw bad_weights("needs a map-style dataset, and data.train is a stream; remove it");
  }
  if (dataset.list(0, [](std::uint64_t /*index*/) { return true; })) {
    throw bad_weights("and the sampler of data.train would both decide the order; keep one");
  }
  const std::vector<std::uint64_t> stored = sorted_by_class(
      labels_of(dataset, settings, *services.thread_status), settings.class_weights);
  return checksum(services.cache.keep(class_index_key, bytes_of(std::span(stored))));
}

ClassIndex::ClassIndex(const config::Settings& settings, plugin::Services& services) {
  const std::string_view bytes = services.cache.keep(class_index_key, {});
  const std::span stored(reinterpret_cast<const std::uint64_t*>(bytes.data()),
                         bytes.size() / sizeof(std::uint64_t));
  starts_ = stored.subspan(1, stored.front() + 1);
  members_ = stored.subspan(1 + starts_.size());
  double sum = 0;
  for (std::size_t label = 0; label < stored.front(); ++label) {
    const auto count = static_cast<double>(starts_[label + 1] - starts_[label]);
    sum += settings.class_weights.empty() ? std::min(count, 1.0)
                                          : count * settings.class_weights[label];
    summed_weights_.push_back(sum);
  }
}

std::uint64_t ClassIndex::draw(std::uint64_t key) const {
  Rng rng(key);
  // The share is above 0, so that a class without weight is never drawn.
  const double share = static_cast<double>((rng.bits() >> 11U) + 1) * 0x1p-53;
  const auto label = static_cast<std::size_t>(
      std::ranges::lower_bound(summed_weights_, share * summed_weights_.back()) -
      summed_weights_.begin());
  return members_[starts_[label] + rng.below(starts_[label + 1] - starts_[label])];
}

}  // namespace stoker::data
