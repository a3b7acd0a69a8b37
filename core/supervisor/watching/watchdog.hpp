#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ipc/board.hpp"

namespace stoker::supervisor {

// Finds the thread that makes no progress and waits for nobody. It warns early, at a threshold that
// it has learnt, and times out late, at the configured limit. It only compares observations.
class Watchdog {
 public:
  struct Observation {
    ipc::Phase phase = ipc::Phase::starting;
    std::uint64_t progress = 0;
    bool stopped = false;          // by a signal, so that even a wait counts as a stall
    std::uint64_t generation = 0;  // changes when the thread is replaced, or gets a fresh start
  };

  struct Stall {
    std::size_t culprit = 0;
    bool is_hang = false;   // false if the thread is only slow so far
    bool in_setup = false;  // which deadline applies
    double seconds = 0;
  };

  Watchdog(double hang_seconds, double setup_seconds)
      : hang_seconds_(hang_seconds), setup_seconds_(setup_seconds) {}

  // Takes the same threads in the same order each time. A stall is reported once as slow, and once
  // as a hang.
  std::optional<Stall> observe(const std::vector<Observation>& observations, double now);

  bool is_stalled() const { return std::ranges::any_of(watched_, &Watched::warned); }

  double still_seconds(std::size_t thread, double now) const;
  // Returns how long all threads have been waiting, without any progress.
  double quiet_seconds(double now) const { return now - all_waiting_since_.value_or(now); }

 private:
  struct Watched {
    Observation last;
    double since = 0;
    bool warned = false;
    bool has_timed_out = false;
  };

  // How long progress takes in one phase, to the resolution of the observations.
  struct Pace {
    std::optional<double> usual_seconds;
    double tolerated_seconds = 0;  // the longest stall that was warned of, and then ended
  };

  void follow(Watched& watched, const Observation& observation, double now);
  double slow_seconds(const Observation& observation, double deadline_seconds);

  double hang_seconds_;
  double setup_seconds_;
  std::vector<Watched> watched_;
  std::map<ipc::Phase, Pace> paces_;
  std::optional<double> all_waiting_since_;
};

}  // namespace stoker::supervisor
