#pragma once

#include <algorithm>

namespace stoker::supervisor {

// Decides when to request a stop, so that the run has saved and ended by train.max_time.
class TimeLimit {
 public:
  // `max_seconds` is 0 for no limit.
  TimeLimit(double max_seconds, double stop_grace_seconds)
      : max_seconds_(max_seconds), guess_seconds_(std::min(stop_grace_seconds, max_seconds / 10)) {}

  void note_save(double seconds) { save_seconds_ = std::max(save_seconds_, seconds); }
  void note_step(double seconds) { step_seconds_ = seconds; }

  bool is_due(double seconds_since_launch) const {
    // The time is doubled, since the final save may have to wait for an earlier save.
    const double measured = 2 * (save_seconds_ + step_seconds_);
    const double margin = std::clamp(measured, guess_seconds_, max_seconds_ / 2);
    return max_seconds_ > 0 && seconds_since_launch >= max_seconds_ - margin;
  }

 private:
  double max_seconds_;
  double guess_seconds_;
  double save_seconds_ = 0;
  double step_seconds_ = 0;
};

}  // namespace stoker::supervisor
