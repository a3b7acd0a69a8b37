// Decides when a script counts as stalled, and when it is ended. Ending a healthy script is worse
// than missing a hang, so a script that moves or prints is only ever reported.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

namespace stoker::supervisor {

// How many seconds have passed since each sign of life.
struct IdleTimes {
  double progress = 0;  // a step, a batch, a collective or a logged value
  double output = 0;
  double motion = 0;       // of any process; only time that was observed counts
  double rank_motion = 0;  // of a process that trains

  static IdleTimes forever() {
    constexpr double never = std::numeric_limits<double>::infinity();
    return {never, never, never, never};
  }

  IdleTimes least(const IdleTimes& other) const {
    return {std::min(progress, other.progress), std::min(output, other.output),
            std::min(motion, other.motion), std::min(rank_motion, other.rank_motion)};
  }
};

class ScriptWatchdog {
 public:
  enum class Finding { moves_without_progress, stands_still, hangs };

  explicit ScriptWatchdog(double hang_seconds) : hang_seconds_(hang_seconds) {}

  // Returns each finding once for each stall.
  std::optional<Finding> observe(const IdleTimes& idle) {
    // The script goes on after a hang if only a loader was ended.
    if (has_hung_ && idle.progress >= last_.progress) {
      last_ = idle;
      return std::nullopt;
    }
    has_hung_ = false;
    // A pause that has ended by itself, such as a slow save, will come again.
    if (is_stalled_ && idle.motion < last_.motion) {
      tolerated_seconds_ = last_.motion;
      is_stalled_ = false;
    }
    has_warned_of_motion_ = has_warned_of_motion_ && idle.progress >= last_.progress;
    last_ = idle;
    if (std::min(idle.motion, idle.output) > hang_seconds_) {
      has_hung_ = true;
      is_stalled_ = false;
      return Finding::hangs;
    }
    constexpr double early_seconds = 30;
    const double slow_seconds =
        std::max(std::min(early_seconds, hang_seconds_ / 2), 1.5 * tolerated_seconds_);
    if (idle.motion > slow_seconds && !std::exchange(is_stalled_, true)) {
      return Finding::stands_still;
    }
    // A tracker's helper may work and print while the ranks are stuck.
    const bool is_suspect =
        std::min(idle.progress, std::max(idle.output, idle.rank_motion)) > hang_seconds_;
    if (is_suspect && !is_stalled_ && !std::exchange(has_warned_of_motion_, true)) {
      return Finding::moves_without_progress;
    }
    return std::nullopt;
  }

 private:
  double hang_seconds_;
  IdleTimes last_;
  double tolerated_seconds_ = 0;
  bool is_stalled_ = false;
  bool has_hung_ = false;
  bool has_warned_of_motion_ = false;
};

}  // namespace stoker::supervisor
