#pragma once

#include <optional>
#include <utility>

namespace stoker::supervisor {

// Decides when an attempt starts its spares. Their imports take seconds of CPU time, which a run
// that is about to end, or has no core to spare, would feel.
class SpareSchedule {
 public:
  struct Conditions {
    bool is_on = false;
    // The user has asked for spares, the run has been restarted, or a core is free for them.
    bool is_eager = false;
  };

  explicit SpareSchedule(Conditions conditions) : conditions_(conditions) {}
  SpareSchedule() = default;

  void note_seconds_left(double seconds, double now) {
    const double worthwhile_seconds = conditions_.is_eager ? 10 : 60;
    // The estimate is not believed for ever, since the run may be held up.
    held_until_ = seconds < worthwhile_seconds ? now + 2 * seconds + 1 : 0;
  }

  // Call this while the ranks train. It returns true once.
  bool take_start(double now) {
    start_time_ = start_time_.value_or(now + (conditions_.is_eager ? 1 : 10));
    return now >= *start_time_ && now >= held_until_ && std::exchange(conditions_.is_on, false);
  }

 private:
  Conditions conditions_;
  std::optional<double> start_time_;
  double held_until_ = 0;
};

}  // namespace stoker::supervisor
