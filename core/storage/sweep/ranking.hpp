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

// A completed run's metric at its best checkpoint, if it chooses one, and else at its end.
std::optional<double> score_of(const Value& overview, const std::string& metric);

// Trials that differ only in their seed.
struct Entry {
  Value values;
  std::vector<Trial> trials{};
  std::vector<Value> overviews{};
  std::vector<double> scores{};  // of those that have one

  // Its first that has completed, since the best of its seeds would flatter it.
  const Trial& best_trial() const;
  bool is_whole() const { return scores.size() == trials.size(); }
  // These two are null without enough scores.
  Value mean() const;
  Value deviation() const;
};

// The best first. A setting that has failed with one seed comes after all that have not.
std::vector<Entry> rank(const Folder& folder, const std::vector<Trial>& trials, const Goal& goal);

}  // namespace stoker::sweep
