#include "data/order/selection.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "foundation/base/text.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/services.hpp"

namespace stoker::data {
namespace {

// An amount up to 1 is a fraction of `of`, and a larger amount is a count.
std::uint64_t samples_for(double amount, std::uint64_t of) {
  const double samples = std::round(amount <= 1 ? amount * static_cast<double>(of) : amount);
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(samples), 1);
}

}  // namespace

Selection::Selection(const config::Settings& settings, std::size_t set, const plugin::SetInfo& info)
    : part_size_(info.all_samples), count_(info.all_samples) {
  const std::uint64_t all_samples = info.all_samples;
  const config::SetSettings& own = settings.sets[set];
  // Splits go in the config's order, so that adding a split doesn't change the earlier splits.
  std::vector<const config::SetSettings*> splits;
  for (const config::SetSettings& other : settings.sets) {
    if (other.split_from == own.source()) {
      splits.push_back(&other);
    }
  }
  if (all_samples > 0 && (!splits.empty() || own.subset)) {
    std::uint64_t taken = 0;
    for (const config::SetSettings* split : splits) {
      const std::uint64_t samples = samples_for(split->split_size, all_samples);
      if (taken + samples + info.overlap >= all_samples) {
        throw plugin::PluginFailure(
            Failure::Kind::input,
            fmt::format(
                "data.{}.split_size leaves nothing of the {} of data.{}{}; lower it", split->name,
                counted(all_samples, "sample"), own.source(),
                info.overlap > 0 ? ", since those that overlap the split are left out" : ""),
            split->use.table, "split_size");
      }
      if (split == &own) {
        first_ = taken;
        count_ = samples;
      }
      taken += samples + info.overlap;
    }
    if (own.split_from.empty()) {
      first_ = taken;
      count_ = all_samples - taken;
    }
    if (info.overlap > 0) {
      // The splits are taken from the end, so that a model is evaluated on what comes later.
      part_start_ = all_samples - std::exchange(first_, 0) - count_;
      part_size_ = count_;
    }
    shuffle_.emplace(plugin::stream_key(settings.split_seed, "split"), part_size_);
    count_ = std::min(count_, samples_for(own.subset.value_or(1), count_));
  }
  count_ = std::min(count_, own.limit.value_or(count_));
}

}  // namespace stoker::data
