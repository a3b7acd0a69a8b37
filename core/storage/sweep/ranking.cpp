#include "storage/sweep/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "foundation/base/json.hpp"

namespace stoker::sweep {

std::optional<double> score_of(const Value& overview, const std::string& metric) {
  if (overview["state"] != Value("completed")) {
    return std::nullopt;
  }
  const Value& then = overview["best"]["metrics"][metric];
  const Value& score = then.is_null() ? overview["metrics"][metric] : then;
  return !score.is_null() && std::isfinite(score.real()) ? std::optional(score.real())
                                                         : std::nullopt;
}

const Trial& Entry::best_trial() const {
  const auto completed = std::ranges::find(overviews, Value("completed"),
                                           [](const Value& overview) { return overview["state"]; });
  return trials.at(static_cast<std::size_t>(completed - overviews.begin()));
}

Value Entry::mean() const {
  return scores.empty() ? Value()
                        : std::accumulate(scores.begin(), scores.end(), 0.0) /
                              static_cast<double>(scores.size());
}

Value Entry::deviation() const {
  double squares = 0;
  for (const double score : scores) {
    squares += std::pow(score - mean().real(), 2);
  }
  return scores.size() < 2 ? Value() : std::sqrt(squares / static_cast<double>(scores.size() - 1));
}

std::vector<Entry> rank(const Folder& folder, const std::vector<Trial>& trials, const Goal& goal) {
  std::vector<Entry> entries;
  std::map<std::string, std::size_t> places;
  for (const Trial& trial : trials) {
    Value values = Value::table();
    for (const auto& [key, value] : trial.values.entries()) {
      if (key != "seed") {
        values.set(key, value);
      }
    }
    const auto [place, is_new] = places.try_emplace(to_json(values), entries.size());
    Entry& entry = is_new ? entries.emplace_back(Entry{values}) : entries[place->second];
    entry.trials.push_back(trial);
    if (const auto score =
            score_of(entry.overviews.emplace_back(folder.overview_of(trial)), goal.metric)) {
      entry.scores.push_back(*score);
    }
  }
  std::ranges::stable_sort(entries, {}, [&](const Entry& entry) {
    const double mean = entry.scores.empty() ? 0 : entry.mean().real();
    return std::tuple(entry.scores.empty(), !entry.is_whole(),
                      goal.higher_is_better ? -mean : mean);
  });
  return entries;
}

}  // namespace stoker::sweep
