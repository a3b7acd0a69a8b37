#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/sweep/folder.hpp"

namespace stoker::sweep {

struct Goal {
  std::string metric;
  bool higher_is_better = false;
};

// Returns a completed run's metric at its best checkpoint if it has one, and otherwise at its end.
std::optional<double> score_of(const Value& overview, const std::string& metric);

// A group of trials that differ only in their seed.
struct Entry {
  Value values;
  std::vector<Trial> trials{};
  std::vector<Value> overviews{};
  std::vector<double> scores{};  // only of the trials that have a score

  // Returns the first completed trial, since picking the best seed would overstate the result.
  const Trial& best_trial() const;
  bool is_whole() const { return scores.size() == trials.size(); }
  // These return null if there are too few scores.
  Value mean() const;
  Value deviation() const;
};

// Sorts the best entry first. Entries in which some seed has no score follow the complete entries.
std::vector<Entry> rank(const Folder& folder, const std::vector<Trial>& trials, const Goal& goal);

}  // namespace stoker::sweep
