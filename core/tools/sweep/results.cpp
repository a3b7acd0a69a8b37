#include "tools/sweep/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "tools/sweep/space.hpp"

namespace stoker::sweep {
namespace {

// Returns the state of the entry's first trial that hasn't completed, or else "completed".
std::string entry_state(const Entry& entry) {
  for (const Value& overview : entry.overviews) {
    if (overview["state"] != Value("completed")) {
      return overview["state"].text();
    }
  }
  return "completed";
}

std::vector<Row> ranking_rows(const std::vector<Entry>& entries, const std::string& metric) {
  const bool has_repeats =
      std::ranges::any_of(entries, [](const auto& entry) { return entry.trials.size() > 1; });
  std::vector<Row> rows{{"rank", metric}};
  if (has_repeats) {
    rows[0].insert(rows[0].end(), {"sd", "runs"});
  }
  for (const auto& axis : entries.front().values.entries()) {
    rows[0].emplace_back(axis.key);
  }
  rows[0].insert(rows[0].end(), {"state", "trial"});
  for (const Entry& entry : entries) {
    Row row{entry.scores.empty() ? Value() : Value(rows.size()), entry.mean()};
    if (has_repeats) {
      row.insert(row.end(), {entry.deviation(), entry.scores.size()});
    }
    for (const auto& axis : entries.front().values.entries()) {
      row.push_back(entry.values[axis.key]);
    }
    std::vector<std::string> names;
    names.reserve(entry.trials.size());
    for (const Trial& trial : entry.trials) {
      names.push_back(names.empty() ? trial.name() : fmt::format("{:03}", trial.number));
    }
    row.insert(row.end(), {entry_state(entry), join(names, " ")});
    rows.push_back(std::move(row));
  }
  return rows;
}

Value ranking_value(const std::vector<Entry>& entries, const std::string& metric) {
  Value ranking = Value::list();
  for (const Entry& entry : entries) {
    Value trials = Value::list();
    for (const Value& overview : entry.overviews) {
      const std::optional<double> score = score_of(overview, metric);
      trials.push(Value::table({{"folder", overview["folder"]},
                                {"state", overview["state"]},
                                {"score", score ? Value(*score) : Value()}}));
    }
    ranking.push(Value::table({{"values", entry.values},
                               {"mean", entry.mean()},
                               {"sd", entry.deviation()},
                               {"trials", trials}}));
  }
  return ranking;
}

// Writes the trial's config to best.toml, under the sweep's name. Returns false if that fails.
bool write_best_config(const Folder& folder, const Trial& trial, const std::string& name) {
  try {
    const std::string heading = fmt::format(
        "# The config of {}. A better trial's will replace it, so edit a copy.\n", trial.name());
    if (!os::try_read_file(folder.best()).value_or("").starts_with(heading)) {
      os::replace_file(folder.best(),
                       heading + renamed(os::read_file(folder.config_of(trial)), name, ""));
    }
    return true;
  } catch (const Failure& failure) {
    warn(failure.what());
    return false;
  }
}

std::optional<std::string> missing_metric_text(const Folder& folder,
                                               const std::vector<Entry>& entries,
                                               const std::string& metric) {
  std::set<std::string> names;
  for (const Entry& entry : entries) {
    for (const auto& given : entry.overviews.front()["metrics"].entries()) {
      names.insert(given.key);
    }
  }
  if (!names.empty() && !names.contains(metric) && entry_state(entries.front()) == "completed") {
    return fmt::format(
        "no trial has {}; rank them with `stoker sweep {} sweep.metric=NAME`, by one of {}", metric,
        shell_word(folder.path()), join({names.begin(), names.end()}, ", "));
  }
  return std::nullopt;
}

}  // namespace

void refuse_missing_metric(const Folder& folder, const Goal& goal) {
  const std::vector<Entry> entries = rank(folder, folder.read_trials(), goal);
  if (const auto text = missing_metric_text(folder, entries, goal.metric)) {
    throw bad_input(*text);
  }
}

bool conclude_sweep(const Folder& folder, const Settings& settings, ResultFormat format) {
  const std::string& metric = settings.goal.metric;
  const std::vector<Entry> entries = rank(folder, folder.read_trials(), settings.goal);
  const Entry& best = entries.front();
  const bool has_best =
      !best.scores.empty() && write_best_config(folder, best.best_trial(), settings.name);
  const bool is_complete = std::ranges::all_of(
      entries, [](const Entry& entry) { return entry_state(entry) == "completed"; });
  if (const auto text = missing_metric_text(folder, entries, metric)) {
    warn(*text);
  }
  if (format == ResultFormat::json) {
    print(to_json(Value::table({{"folder", folder.path().string()},
                                {"metric", metric},
                                {"mode", settings.goal.higher_is_better ? "max" : "min"},
                                {"best_config", has_best ? Value(folder.best().string()) : Value()},
                                {"ranking", ranking_value(entries, metric)}})) +
          "\n");
    return is_complete;
  }
  const std::vector<Row> rows = ranking_rows(entries, metric);
  std::vector<Row> ending;
  if (has_best) {
    ending = {{"best:", values_text(best.values)},
              {"its config:", folder.best().string()},
              {"its run:", folder.run_of(best.best_trial()).string()}};
  }
  if (!is_complete) {
    ending.push_back(
        {"continue:", fmt::format("stoker sweep {} --resume", shell_word(folder.path()))});
  }
  print(format == ResultFormat::csv ? as_csv(rows) : as_columns(rows) + "\n" + as_columns(ending));
  return is_complete;
}

}  // namespace stoker::sweep
