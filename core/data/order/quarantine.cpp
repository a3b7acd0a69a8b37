#include "data/order/quarantine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/text.hpp"

namespace stoker::data {

void Quarantine::mark(std::size_t set, std::span<std::uint64_t> indices) const {
  if (sets_[set].empty()) {
    return;
  }
  for (std::uint64_t& index : indices) {
    index |= sets_[set].contains(index) ? quarantined_bit : 0;
  }
}

bool Quarantine::holds_any(std::size_t set, std::span<const std::uint64_t> indices) const {
  return !sets_[set].empty() &&
         std::ranges::any_of(indices, [&](auto index) { return sets_[set].contains(index); });
}

void Quarantine::admit(const Work& work, const std::vector<BatchView::Skipped>& skipped) {
  if (skipped.empty()) {
    return;
  }
  const plugin::SetInfo& set = plan_->sets[work.set];
  std::set<std::uint64_t>& held = sets_[work.set];
  std::vector<BatchView::Skipped> fresh = skipped;
  // A sampler may put a sample into a batch twice.
  std::set<std::uint64_t> seen;
  std::erase_if(fresh, [&](const BatchView::Skipped& each) {
    return held.contains(each.index) || !seen.insert(each.index).second;
  });
  std::uint64_t total = fresh.size();
  for (const std::set<std::uint64_t>& each : sets_) {
    total += each.size();
  }
  if (!fresh.empty() && held.size() + fresh.size() == set.samples) {
    throw bad_input(fmt::format("no sample of data.{} can be read; the last: {}", set.name,
                                fresh.back().reason));
  }
  if (!fresh.empty() && total > plan_->settings.max_skipped_samples) {
    throw bad_input(fmt::format(
        "{} would be skipped, more than data.max_skipped_samples = {}; fix the data, or raise "
        "the limit. The last: {}",
        counted(total, "sample"), plan_->settings.max_skipped_samples, fresh.back().reason));
  }
  for (const auto& [index, reason] : fresh) {
    held.insert(index);
    child_->record_for_all(Value::table({{"type", "skipped"},
                                         {"step", work.step},
                                         {"set", set.name},
                                         {"sample", index},
                                         {"reason", reason}}));
  }
}

Value Quarantine::to_value() const {
  Value stored = Value::table();
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    if (!sets_[set].empty()) {
      stored.set(plan_->sets[set].name, Value::list_of(sets_[set]));
    }
  }
  return stored;
}

void Quarantine::restore(const Value& stored) {
  for (std::size_t set = 0; set < sets_.size() && plan_->settings.max_skipped_samples > 0; ++set) {
    for (const Value& index : stored[plan_->sets[set].name].items()) {
      sets_[set].insert(index.count());
    }
  }
}

}  // namespace stoker::data
