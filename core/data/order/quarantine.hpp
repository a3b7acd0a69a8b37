#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "data/order/plan.hpp"
#include "data/ring/batch_view.hpp"
#include "ipc/child.hpp"

namespace stoker::data {

// Holds the samples that have been skipped, which are never read again. Checkpoints store them.
class Quarantine {
 public:
  Quarantine(const Plan& plan, ipc::Child& child)
      : plan_(&plan), child_(&child), sets_(plan.sets.size()) {}

  // Sets quarantined_bit in the indices of quarantined samples.
  void mark(std::size_t set, std::span<std::uint64_t> indices) const;
  bool holds_any(std::size_t set, std::span<const std::uint64_t> indices) const;

  // Adds and logs newly skipped samples. Throws, and adds none, if there would be too many.
  void admit(const Work& work, const std::vector<BatchView::Skipped>& skipped);

  // Returns a list of indices for each set that has any, by the set's name.
  Value to_value() const;
  // With data.on_error = "fail", nothing is restored, so every sample gets another chance.
  void restore(const Value& stored);

 private:
  const Plan* plan_;
  ipc::Child* child_;
  std::vector<std::set<std::uint64_t>> sets_;
};

}  // namespace stoker::data
