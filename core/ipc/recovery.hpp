#pragma once

#include <cstdint>

namespace stoker::ipc {

// The supervisor uses this to tell an attempt's ranks about earlier attempts.
struct Recovery {
  std::uint64_t lost_step = 0;  // the step that the latest attempt had finished when it ended
  bool only_saves = false;      // the run has failed, and stops once that step is saved
  bool skips_sanity_check = false;

  // Redone steps are saved at `lost_step`, after which the failure may recur. They are also saved
  // halfway, so that a run which is killed at regular intervals still makes progress.
  bool saves_at(std::uint64_t step, std::uint64_t first_step) const {
    return step == lost_step ||
           (!only_saves && step < lost_step && step == first_step + (lost_step - first_step) / 2);
  }
};

}  // namespace stoker::ipc
