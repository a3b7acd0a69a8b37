#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rank/runtime/vote.hpp"

namespace stoker::runtime {

// Detects a rank that slows the others down. The slowest rank is the one that waits least.
class Stragglers {
 public:
  // Takes one WaitTimes for each rank. Returns a warning the first time that a rank is a straggler.
  std::optional<std::string> note(const std::vector<WaitTimes>& wait_times);

 private:
  std::vector<WaitTimes> window_;
  std::size_t votes_ = 0;
  std::optional<std::size_t> suspect_;  // the straggler of the previous window
  std::set<std::size_t> named_;
};

}  // namespace stoker::runtime
