#pragma once

#include <string>

#include "data/order/plan.hpp"
#include "data/order/quarantine.hpp"
#include "ipc/child.hpp"
#include "rank/loop/loop_state.hpp"
#include "rank/runtime/vote.hpp"

namespace stoker::loop {

// What a loss or a gradient that isn't finite does to a run. All ranks come to the same.
class FiniteGuard {
 public:
  FiniteGuard(ipc::Child& child, const data::Plan& plan, const data::Quarantine& quarantine,
              LoopState& state)
      : child_(&child), plan_(&plan), quarantine_(&quarantine), state_(&state) {}

  // False if the update is skipped. Throws if it may not be.
  bool accept_step(const data::Work& work, const runtime::BatchResult& result);

  // One bad sample in an evaluation only gets a warning. Call it before the account is tallied.
  void note_evaluation(const data::Work& work, const runtime::BatchResult& result);

  // Weights can be finite, and yet so large that all they give is NaN. That is no completed run.
  void throw_if_useless() const;

 private:
  std::vector<std::uint64_t> samples_of(const data::Work& work) const;
  // Records the batch's samples, and returns a sentence on them.
  std::string record(const data::Work& work, const runtime::BatchResult& result);

  ipc::Child* child_;
  const data::Plan* plan_;
  const data::Quarantine* quarantine_;
  LoopState* state_;
};

}  // namespace stoker::loop
