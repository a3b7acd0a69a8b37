#include "storage/review/overview.hpp"

#include <fmt/core.h>

#include "foundation/base/json.hpp"
#include "foundation/os/clock.hpp"
#include "storage/checkpoint/selection.hpp"

namespace stoker::review {
namespace {

// Only the lock shows whether a run is alive, since a killed run can't update run.json.
struct Evidence {
  // The lock is read first, so that a run which ends between the two reads doesn't look killed.
  explicit Evidence(const journal::RunFolder& folder)
      : published(journal::read_published(folder)), summary(folder.read_summary()) {}

  bool has_ended() const {
    return !published.held && summary["state"].text_or("running") != "running";
  }
  const Value& figures() const { return has_ended() ? summary : published.status; }

  journal::Published published;
  Value summary;
};

constexpr const char* lost_summary = "run.json is missing or damaged";

Value status_from(const Evidence& evidence) {
  const auto& [published, summary] = evidence;
  Value status =
      Value::table({{"name", summary["name"]}, {"state", published.held ? "running" : "failed"}});
  for (const char* key : {"step", "total_steps", "epoch", "restarts", "replaced_loaders"}) {
    status.set(key, evidence.figures()[key].count_or(0));
  }
  // run.json records an inexact restart at once. Release 1.0.0 never recorded one.
  status.set("exact",
             summary.has("script") ? summary["exact"] : Value(!summary.has("inexact_step")));
  status.set("redone_steps", evidence.figures()["redone_steps"].count_or(0));
  if (summary.has("inexact_step")) {
    status.set("inexact_step", summary["inexact_step"]);
  }
  const std::string stall = published.held ? published.status["stall"].text_or("") : "";
  status.set("stalled", !stall.empty());
  if (!stall.empty()) {
    status.set("stall", stall);
  }
  if (summary.has("script")) {
    status.set("script", summary["script"]);
  }
  if (published.held) {
    status.set("snapshot_step", published.status["snapshot_step"].count_or(0));
  }
  status.set("host", summary["host"]);
  status.set("processes", published.held && published.status.has("processes")
                              ? published.status["processes"]
                              : Value::list());
  if (evidence.has_ended()) {
    for (const char* key : {"state", "reason", "result"}) {
      status.set(key, summary[key]);
    }
  } else if (!published.held) {
    status.set("reason",
               summary.is_null()
                   ? lost_summary
                   : "it was killed, or its machine went down, before it could record its end");
  }
  return status;
}

Value best_of(const journal::RunFolder& folder, const Evidence& evidence) {
  if (evidence.has_ended() && !evidence.summary["result"].is_null()) {
    return evidence.summary["result"]["best"];
  }
  const Value& settings = evidence.summary["settings"];
  const std::string metric = settings["checkpoint.best.metric"].text_or("");
  const checkpoint::Store store(folder.checkpoints());
  const auto best =
      checkpoint::best_in(store, metric, settings["checkpoint.best.mode"] == Value("max"));
  return best ? checkpoint::describe_best(store, *best, metric) : Value();
}

Value table_or_empty(const Value& value) {
  return value.is(Value::Type::table) ? value : Value::table();
}

// The caller has already inserted the keys, to fix their order.
void fill_overview(Value& overview, const journal::RunFolder& folder) {
  const Evidence evidence(folder);
  const Value& summary = evidence.summary;
  const Value status = status_from(evidence);
  for (const char* key : {"name", "state", "reason", "step", "total_steps", "epoch", "restarts",
                          "replaced_loaders", "exact", "redone_steps", "stalled", "host"}) {
    overview.set(key, status[key]);
  }
  if (summary.is_null()) {
    // A run that is starting takes the lock before it writes run.json.
    if (evidence.published.held) {
      return;
    }
    throw bad_input(lost_summary);
  }
  for (const char* key :
       {"id", "group", "git_commit", "git_dirty", "versions", "data", "commands"}) {
    overview.set(key, summary[key]);
  }
  const double started = summary["started"].real();
  overview.set("started", started);
  if (evidence.has_ended() || evidence.published.held) {
    const double until = evidence.has_ended() ? summary["ended"].real() : os::unix_seconds();
    overview.set("seconds", until - started);
  }
  overview.set("settings", table_or_empty(summary["settings"]));
  for (const auto& [key, value] : summary["hyperparameters"].entries()) {
    overview.slot("settings").set(key, value);
  }
  for (const Value* metrics : {&evidence.figures()["metrics"], &status["result"]["metrics"]}) {
    for (const auto& [name, value] : metrics->entries()) {
      overview.slot("metrics").set(name, value.is(Value::Type::integer) ? value : value.real());
    }
  }
  if (const Value best = best_of(folder, evidence); !best.is_null()) {
    overview.set("best", Value::table({{"metric", best["metric"].text()},
                                       {"value", best["value"].real()},
                                       {"step", best["step"].count()},
                                       {"checkpoint", best["checkpoint"].text()},
                                       {"metrics", best["metrics"]}}));
  }
}

// Requires at least two of a run's files, since other tools write files of these names too.
bool looks_like_run(const journal::RunFolder& folder) {
  return folder.holds_run() ||
         (os::exists(folder.events()) &&
          (os::exists(folder.summary()) || os::exists(folder.config()))) ||
         ((os::exists(folder.summary()) || os::exists(folder.lock())) &&
          os::exists(folder.config()) && os::exists(folder.checkpoints()));
}

void collect_runs(const os::Path& folder, int levels_left, std::vector<os::Path>& found) {
  std::vector<std::string> names;
  try {
    if (looks_like_run(journal::RunFolder(folder))) {
      found.push_back(folder);
      return;
    }
    names = levels_left > 0 ? os::names_in(folder) : names;
  } catch (const Failure&) {
    found.push_back(folder);  // its overview says what is wrong
  }
  for (const std::string& name : names) {
    std::error_code ignored;
    const os::Path inner = (folder / name).lexically_normal();
    if (!name.starts_with('.') && std::filesystem::is_directory(inner, ignored)) {
      // Links aren't searched below their target, since they may lead to a dataset or form a cycle.
      collect_runs(inner, std::filesystem::is_symlink(inner, ignored) ? 0 : levels_left - 1, found);
    }
  }
}

}  // namespace

Value status_of(const journal::RunFolder& folder) { return status_from(Evidence(folder)); }

Value overview_of(const os::Path& folder) {
  Value overview = Value::table({{"folder", folder.string()}});
  for (const char* key : {"name", "group", "state", "reason", "step", "total_steps", "epoch",
                          "started", "seconds", "best"}) {
    overview.slot(key);
  }
  overview.set("metrics", Value::table());
  overview.set("settings", Value::table());
  try {
    os::names_in(folder);
    fill_overview(overview, journal::RunFolder(folder));
  } catch (const Failure& failure) {
    overview.set("state",
                 dynamic_cast<const NewerFormat*>(&failure) != nullptr ? "newer" : "damaged");
    overview.set("problem", failure.what());
  }
  return overview;
}

std::vector<os::Path> find_runs(const std::vector<std::string>& folders) {
  constexpr int most_levels = 4;
  std::vector<os::Path> found;
  for (const std::string& folder : folders) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      throw bad_input(fmt::format("{} {}; give a run's folder, or one that holds runs", folder,
                                  os::exists(folder) ? "is not a folder" : "does not exist"));
    }
    const os::Path path = folder;
    collect_runs(path.has_filename() || !path.has_relative_path() ? path : path.parent_path(),
                 most_levels, found);
  }
  return found;
}

}  // namespace stoker::review
