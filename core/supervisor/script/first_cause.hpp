#pragma once

#include <algorithm>
#include <vector>

#include "supervisor/nodes/node_messages.hpp"

namespace stoker::supervisor {

// Remembers what has gone wrong in a script's processes, in order. The script may get over any of
// it, so nothing is reported until a root fails or the script hangs.
class FirstCause {
 public:
  struct Mishap {
    pid_t pid;
    double time;
    IncidentDetails details;
    bool is_victim = false;
  };

  // A process's exit adds nothing to its exception.
  void add(Mishap mishap) {
    constexpr std::size_t most = 100;
    if (of(mishap.pid) != nullptr) {
      return;
    }
    // The earliest are the likeliest causes, and the latest may be a root's.
    if (mishaps_.size() == most) {
      mishaps_.erase(mishaps_.begin() + most / 2);
    }
    mishaps_.push_back(std::move(mishap));
  }

  // Batches that were made in advance allow a little progress after a worker's death.
  void note_progress(double now) {
    std::erase_if(mishaps_, [&](const Mishap& each) { return each.time < now - lag_seconds; });
  }

  const Mishap* of(pid_t pid) const {
    const auto found = std::ranges::find(mishaps_, pid, &Mishap::pid);
    return found != mishaps_.end() ? &*found : nullptr;
  }

  // Scripts kill their helpers and try things in them, so a helper's mishap counts only if it came
  // shortly before `time`. Returns null if there is none.
  const Mishap* before(double time) const {
    const auto found = std::ranges::min_element(mishaps_, {}, [&](const Mishap& each) {
      return std::pair(is_stale(each, time), each.is_victim);
    });
    return found != mishaps_.end() && !is_stale(*found, time) ? &*found : nullptr;
  }

 private:
  static constexpr double lag_seconds = 5;

  static bool is_stale(const Mishap& mishap, double time) {
    return mishap.details.role == "helper" && mishap.time < time - lag_seconds;
  }

  std::vector<Mishap> mishaps_;
};

}  // namespace stoker::supervisor
