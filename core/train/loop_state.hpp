#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/plan.hpp"
#include "plugin/services.hpp"
#include "train/tally.hpp"

namespace stoker::train {

// All that the training loop itself must remember to continue exactly, from between any two
// batches.
struct LoopState {
  explicit LoopState(const data::Plan& plan);

  // `checksums` are those of the config's tables: an early finish holds only while the plugin that
  // asked for it has the same settings.
  Value to_value(const data::Plan& plan, const Value& checksums) const;
  static LoopState from_value(const Value& stored, const data::Plan& plan, const Value& checksums);

  data::Cursor cursor;
  std::vector<Tally> tallies;             // by set: the logging window, and evaluations under way
  Value step_metrics = Value::table();    // of this step's evaluations; stored beside the rest
  Value latest_metrics = Value::table();  // of each set's latest evaluation, by set
  std::uint64_t closed_epochs = 0;
  std::uint64_t skipped_in_a_row = 0;
  plugin::EarlyFinish early_finish;  // if the cursor is finishing
};

}  // namespace stoker::train
