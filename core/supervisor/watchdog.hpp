#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "link/board.hpp"

namespace stoker::supervisor {

// Finds the thread that makes no progress and waits for nobody. It only compares what it is shown.
class Watchdog {
 public:
  struct Sighting {
    link::Phase phase = link::Phase::starting;
    std::uint64_t progress = 0;
  };

  struct Stall {
    std::optional<std::size_t> culprit;  // nothing if all wait for each other
    bool in_setup = false;               // which deadline has passed
  };

  Watchdog(double hang_seconds, double setup_seconds)
      : hang_seconds_(hang_seconds), setup_seconds_(setup_seconds) {}

  // The same threads each time, in the same order.
  std::optional<Stall> observe(const std::vector<Sighting>& sightings, double now);

 private:
  struct Watched {
    std::uint64_t progress;
    double since;
  };

  double hang_seconds_;
  double setup_seconds_;
  std::vector<Watched> watched_;
};

}  // namespace stoker::supervisor
