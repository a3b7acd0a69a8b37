#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rank/runtime/vote.hpp"

namespace stoker::runtime {

// Ranks go at the pace of the slowest, which is the one that never waits for the others.
class Stragglers {
 public:
  // One for each rank. Returns a warning, once for each rank that deserves one.
  std::optional<std::string> note(const std::vector<Pace>& paces);

 private:
  std::vector<Pace> window_;
  std::size_t votes_ = 0;
  std::optional<std::size_t> suspect_;  // of the window before
  std::set<std::size_t> named_;
};

}  // namespace stoker::runtime
