#pragma once

#include <cstdint>

namespace stoker::ipc {

// storage/checkpoint/snapshot_memory.hpp explains the number, which is 0 for no snapshot.
struct SnapshotId {
  std::uint64_t number = 0;
  std::uint64_t step = 0;
};

// The supervisor uses this to tell an attempt's ranks about earlier attempts.
struct Recovery {
  std::uint64_t lost_step = 0;  // the step that the latest attempt had finished when it ended
  bool only_saves = false;      // the run has failed, and stops once that step is saved
  bool skips_sanity_check = false;
  SnapshotId snapshot{};         // the ranks start from it, unless a checkpoint is as new
  bool has_lost_little = false;  // the snapshot is so recent that redone steps need no saves

  // Redone steps are saved at `lost_step`, after which the failure may recur. They are also saved
  // halfway, so that a run which is killed at regular intervals still makes progress.
  bool saves_at(std::uint64_t step, std::uint64_t first_step) const {
    if (only_saves || has_lost_little) {
      return only_saves && step == lost_step;
    }
    return step == lost_step ||
           (step < lost_step && step == first_step + (lost_step - first_step) / 2);
  }
};

}  // namespace stoker::ipc
