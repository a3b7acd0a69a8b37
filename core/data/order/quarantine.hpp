#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "data/order/plan.hpp"
#include "data/ring/batch_view.hpp"
#include "ipc/child.hpp"

namespace stoker::data {

// The samples that have been skipped, and so are never read again. It is part of a checkpoint.
class Quarantine {
 public:
  Quarantine(const Plan& plan, ipc::Child& child)
      : plan_(&plan), child_(&child), sets_(plan.sets.size()) {}

  // Sets quarantined_bit in those that it holds.
  void mark(std::size_t set, std::span<std::uint64_t> indices) const;
  bool holds_any(std::size_t set, std::span<const std::uint64_t> indices) const;

  // Records the new ones. Throws, and admits none, if that would be too many.
  void admit(const Work& work, const std::vector<BatchView::Skipped>& skipped);

  // Lists of indices, by the names of the sets that have any.
  Value to_value() const;
  // With data.on_error = "fail" it stays empty, and every sample gets another chance.
  void restore(const Value& stored);

 private:
  const Plan* plan_;
  ipc::Child* child_;
  std::vector<std::set<std::uint64_t>> sets_;
};

}  // namespace stoker::data
