#pragma once

#include <string>

#include "data/order/plan.hpp"
#include "data/order/quarantine.hpp"
#include "ipc/child.hpp"
#include "rank/loop/loop_state.hpp"
#include "rank/runtime/vote.hpp"

namespace stoker::loop {

// Decides what happens when a loss or a gradient isn't finite. All ranks decide the same.
class FiniteGuard {
 public:
  FiniteGuard(ipc::Child& child, const data::Plan& plan, const data::Quarantine& quarantine,
              LoopState& state)
      : child_(&child), plan_(&plan), quarantine_(&quarantine), state_(&state) {}

  // Returns false if the update is skipped. Throws if skipping it is not allowed.
  bool accept_step(const data::Work& work, const runtime::BatchResult& result);

  // Warns of a non-finite evaluation loss. Call this before adding `result` to the metric sums.
  void note_evaluation(const data::Work& work, const runtime::BatchResult& result);

  // Throws if an evaluation had no finite loss at all, as happens with huge but finite weights.
  void throw_if_never_finite() const;

 private:
  std::vector<std::uint64_t> samples_of(const data::Work& work) const;
  // Records the batch's samples in the journal, and returns a description of the failure.
  std::string record(const data::Work& work, const runtime::BatchResult& result);

  ipc::Child* child_;
  const data::Plan* plan_;
  const data::Quarantine* quarantine_;
  LoopState* state_;
};

}  // namespace stoker::loop
