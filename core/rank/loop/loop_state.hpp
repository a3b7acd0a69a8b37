#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/order/plan.hpp"
#include "host/plugin/services.hpp"
#include "rank/runtime/metric_sums.hpp"

namespace stoker::loop {

// All that the training loop itself must remember to continue exactly, from between any two
// batches.
struct LoopState {
  struct Set {
    runtime::MetricSums sums;     // the logging window, or the evaluation under way
    bool all_losses_bad = false;  // in its latest evaluation, no batch's loss was finite
    std::uint64_t samples = 0;    // that the evaluation under way has had
    Value latest;                 // the metrics that it gave last
    std::uint64_t shown = 0;      // hooks have had the evaluation under way up to this position
  };

  explicit LoopState(const data::Plan& plan);

  // `tables` are the config's: an early finish holds only while the plugin that
  // asked for it has the same settings.
  Value to_value(const data::Plan& plan, const Value& tables) const;
  static LoopState from_value(const Value& stored, const data::Plan& plan, const Value& tables);

  Value final_metrics() const;

  // Returns whether one was under way.
  bool start_evaluations_over();

  data::Cursor cursor;
  std::vector<Set> sets;
  Value step_metrics = Value::table();  // of this step's evaluations; stored beside the rest
  std::uint64_t closed_epochs = 0;
  bool is_step_open = false;  // nothing that follows the step's own hooks has been done yet
  std::uint64_t skipped_in_a_row = 0;
  std::optional<plugin::EarlyFinish> early_finish;
};

}  // namespace stoker::loop
