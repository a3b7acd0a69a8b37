#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "stoker/internal/script.h"

namespace stoker::supervisor {

// Measures a rank's speed between two calls, by the times that the rank itself has taken.
class SpeedMeter {
 public:
  struct Window {
    double steps;
    double seconds;
    double data_seconds;

    double steps_per_second() const { return steps / seconds; }
    double data_share() const { return data_seconds / seconds; }
  };

  // Returns nothing if no step has finished since the last window.
  std::optional<Window> take(const stoker_script_status& rank) {
    // The count starts again if another process has taken over, as in a shell script's next stage.
    last_ = rank.timed_steps < last_.timed_steps ? stoker_script_status() : last_;
    if (rank.timed_steps == last_.timed_steps || rank.timed_seconds <= last_.timed_seconds) {
      return std::nullopt;
    }
    const stoker_script_status before = std::exchange(last_, rank);
    const double seconds = last_.timed_seconds - before.timed_seconds;
    return Window{static_cast<double>(last_.timed_steps - before.timed_steps), seconds,
                  std::clamp(last_.data_seconds - before.data_seconds, 0.0, seconds)};
  }

 private:
  stoker_script_status last_{};
};

}  // namespace stoker::supervisor
