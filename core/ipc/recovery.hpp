#pragma once

#include <cstdint>

namespace stoker::ipc {

// What the supervisor tells an attempt's ranks about the attempts before it.
struct Recovery {
  std::uint64_t lost_step = 0;  // the step that the latest attempt had finished when it ended
  bool only_saves = false;      // the run has failed, and stops once that step is saved
  bool skips_sanity_check = false;

  // Steps that were lost once are saved at their end, where the failure may come again. They are
  // also saved halfway, so that a run which is killed at regular times still gets on.
  bool saves_at(std::uint64_t step, std::uint64_t first_step) const {
    return step == lost_step ||
           (!only_saves && step < lost_step && step == first_step + (lost_step - first_step) / 2);
  }
};

}  // namespace stoker::ipc
