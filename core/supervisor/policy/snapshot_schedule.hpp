// This decides when the ranks take a snapshot, and knows the latest sound one. It is pure.
//
// A rank reports its part only after a later step has given a finite loss, and when no checkpoint
// is under way. So a restart from a snapshot can be checked, and loses no checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ipc/messages.hpp"

namespace stoker::supervisor {

class SnapshotSchedule {
 public:
  struct Sound {
    ipc::SnapshotId id;
    unsigned ranks;
    double time;
  };

  explicit SnapshotSchedule(bool is_on) : is_on_(is_on) {}

  void begin_attempt();
  // Call this while the ranks train. Returns the number of a snapshot that is due.
  std::optional<std::uint64_t> take_request(double now);
  // Returns whether this part has made a snapshot the latest sound one.
  bool add(const ipc::SnapshotTaken& part, double now);
  void on_checkpoint(std::uint64_t step, double seconds, double now);

  // Returns nothing if a checkpoint is at least as new.
  const std::optional<Sound>& latest() const { return latest_; }

  // If snapshots don't fit in memory, checkpoints take their place. Returns true only once.
  bool give_up(double now);
  bool take_checkpoint_request(double now);

 private:
  bool is_on_;
  bool lacks_memory_ = false;
  std::optional<Sound> latest_;
  std::uint64_t requests_ = 0;
  std::optional<std::uint64_t> awaited_;
  std::vector<ipc::SnapshotTaken> parts_;
  std::optional<double> due_time_;
  std::optional<double> last_seconds_;  // for which the previous snapshot paused the ranks
  std::uint64_t saved_step_ = 0;
  double save_seconds_ = 0;
};

}  // namespace stoker::supervisor
