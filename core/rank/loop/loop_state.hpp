#pragma once

#include <cstdint>
#include <vector>

#include "data/order/plan.hpp"
#include "host/plugin/services.hpp"
#include "rank/runtime/metric_sums.hpp"

namespace stoker::loop {

// The state that the training loop needs in order to resume exactly, between any two batches.
struct LoopState {
  struct Set {
    runtime::MetricSums sums;     // of the logging window or current evaluation
    bool all_losses_bad = false;  // no batch of the latest evaluation had a finite loss
    std::uint64_t samples = 0;    // samples so far in the current evaluation
    Value latest;                 // the set's most recent metrics
    std::uint64_t shown = 0;      // hooks have seen the evaluation up to this position
  };

  explicit LoopState(const data::Plan& plan);

  // `tables` are the config's tables. A request to finish early survives a resume only if the
  // plugin that made it still has the same settings.
  Value to_value(const data::Plan& plan, const Value& tables) const;
  static LoopState from_value(const Value& stored, const data::Plan& plan, const Value& tables);

  Value final_metrics() const;

  // Rewinds unfinished evaluations to their first batch. Returns whether there was any.
  bool start_evaluations_over();

  data::Cursor cursor;
  std::vector<Set> sets;
  Value step_metrics = Value::table();  // from this step's evaluations; stored separately
  std::uint64_t closed_epochs = 0;
  bool is_step_open = false;  // only the update and its after_batch hooks have run
  std::uint64_t skipped_in_a_row = 0;
  std::optional<plugin::EarlyFinish> early_finish;
};

}  // namespace stoker::loop
