#pragma once

#include <string>

#include "data/plan.hpp"
#include "link/child.hpp"
#include "train/loop_state.hpp"
#include "train/tally.hpp"

namespace stoker::train {

// What a loss or a gradient that isn't finite does to a run.
class FiniteGuard {
 public:
  FiniteGuard(link::Child& child, const data::Plan& plan, LoopState& state)
      : child_(&child), plan_(&plan), state_(&state) {}

  // False if the update is skipped. Throws if it may not be.
  bool accept_step(const stoker_batch& batch, const BatchReport& report);

  // One bad sample in an evaluation only gets a warning. Call it before the report is tallied.
  void note_evaluation(const data::Work& work, const stoker_batch& batch,
                       const BatchReport& report);

  // Weights can be finite, and yet so large that all they give is NaN. That is no completed run.
  void throw_if_useless() const;

 private:
  // Records the batch's samples, and returns a sentence on them.
  std::string record(std::size_t set, const stoker_batch& batch, double loss);

  link::Child* child_;
  const data::Plan* plan_;
  LoopState* state_;
};

}  // namespace stoker::train
