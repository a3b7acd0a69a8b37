#include "tools/sweep/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "config/document.hpp"
#include "config/redaction.hpp"
#include "config/rules.hpp"
#include "data/order/plan.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/limits.hpp"
#include "host/plugin/fingerprint.hpp"
#include "launch/preflight/hardware.hpp"
#include "launch/run/slurm_script.hpp"
#include "tools/sweep/space.hpp"

namespace stoker::sweep {
namespace {

void settle_goal(Goal& goal, const config::Config& sweep, const launch::Prepared& trial) {
  // Nothing says which metrics a script will log.
  if (trial.settings.script) {
    goal.metric = goal.metric.empty() ? "train/loss" : goal.metric;
    return;
  }
  if (!goal.metric.empty() && !goal.metric.starts_with("train/")) {
    config::Config with_metric = trial.config;
    with_metric.add(*sweep.find("sweep.metric"));
    config::Problems problems;
    config::check_metric_names(with_metric, trial.metrics.texts(), problems);
    problems.throw_if_any();
  }
  if (goal.metric.empty()) {
    const config::Settings& settings = trial.settings;
    const std::string& best = settings.checkpoint.best_metric;
    goal.metric =
        !best.empty() ? best : settings.sets[settings.sets.size() > 1 ? 1 : 0].name + "/loss";
    goal.higher_is_better = sweep.value("sweep.mode").is_null()
                                ? settings.checkpoint.higher_is_better
                                : goal.higher_is_better;
  }
}

// The result does not depend on the order of the keys.
std::string identity_of(const Value& values) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : values.entries()) {
    parts.push_back(key + "=" + to_json(value));
  }
  std::ranges::sort(parts);
  return join(parts, "\n");
}

// These keys say how a trial is run, and not what it computes.
bool may_change_in_sweep(std::string_view key) {
  return std::ranges::any_of(
      std::array{"name", "group", "mirror", "runtime.", "script.restart", "slurm.", "python.",
                 "data.workers", "data.prefetch", "train.max_time", "train.sanity_check",
                 "checkpoint.every_", "checkpoint.keep_", "trackers."},
      [&](const char* start) { return key.starts_with(start); });
}

// This identity stays the same when a widened sweep varies further keys, such as the seed.
std::string identity_of(const Value& settings, const Value& values) {
  Value both = Value::table();
  for (const Value* part : {&settings, &values}) {
    for (const auto& [key, value] : part->entries()) {
      if (may_change_in_sweep(key) == (part == &values)) {
        both.set(key, value);
      }
    }
  }
  return identity_of(both);
}

// A default that a stored trial lacks comes from a later release, and so is no change.
Value settings_known_to(const Value& stored, const config::Config& config) {
  const Value shown = config.shown_values();
  Value known = Value::table();
  for (const auto& [key, value] : shown.entries()) {
    if (stored.has(key) || config.find(key)->origin.layer > 0) {
      known.set(key, value);
    }
  }
  return known;
}

// The trials that a folder has, until the new plan claims them.
class StoredTrials {
 public:
  explicit StoredTrials(const Folder& folder) : folder_(&folder) {
    for (const Trial& trial : folder.holds_sweep() ? folder.read_trials() : std::vector<Trial>()) {
      left_[trial.number] = trial;
      const Value values = config::masked(trial.values);
      numbers_[identity_of(values)] = trial.number;
      const Value settings = folder.overview_of(trial)["settings"];
      numbers_[identity_of(settings, values)] = trial.number;
      for (const auto& entry : settings.entries()) {
        stored_keys_.set(entry.key, true);
      }
      highest_ = std::max(highest_, trial.number);
    }
  }

  // Returns the number of the matching stored trial, or else a new number.
  std::uint64_t claim(const config::Config& config, const Value& values) {
    const Value settings = settings_known_to(stored_keys_, config);
    for (const std::string& identity : {identity_of(settings, values), identity_of(values)}) {
      if (numbers_.contains(identity) && left_.erase(numbers_[identity]) > 0) {
        return numbers_[identity];
      }
    }
    // A failed trial that was dropped from the sweep keeps its folder, so its number is skipped.
    while (os::exists(folder_->run_of({++highest_, {}}))) {
    }
    return highest_;
  }

  void refuse_to_drop_the_rest() const {
    for (const auto& [number, trial] : left_) {
      if (const Value state = folder_->overview_of(trial)["state"];
          state != Value("waiting") && state != Value("failed")) {
        throw bad_input(
            fmt::format("{} ran with {}, which the sweep no longer has with its other settings the "
                        "same; undo that, or sweep in another folder",
                        folder_->run_of(trial).string(), values_text(trial.values)));
      }
    }
  }

 private:
  const Folder* folder_;
  std::map<std::uint64_t, Trial> left_;
  std::map<std::string, std::uint64_t> numbers_;  // by either identity
  Value stored_keys_;                             // the keys of all trials' settings
  std::uint64_t highest_ = 0;
};

}  // namespace

launch::Prepared SweepPlan::check(launch::ProbeSession& session, config::Node document,
                                  const Value& values, launch::LaunchOptions launch_options) {
  launch_options.runs_elsewhere = runs_elsewhere_;
  // On this machine, ranks = "auto" would take all GPUs instead of the trial's share.
  if (const config::Node* ranks = document.find(config::KeyPath{"runtime", "ranks"});
      ranks != nullptr && ranks->scalar == Value("auto") && !runs_elsewhere_) {
    document.find("runtime")->remove("ranks");
  }
  try {
    launch::Prepared prepared = launch::prepare(session, document, launch_options);
    launch::refuse_written_secrets(prepared.config);
    config::Redactor(prepared.config.settings()).export_placeholders();
    note_needs(prepared, document);
    return prepared;
  } catch (const Failure& failure) {
    throw bad_input(fmt::format("no trial was started, since the trial with {} is invalid: {}",
                                values_text(config::masked(values)), failure.what()));
  }
}

void SweepPlan::note_needs(const launch::Prepared& prepared, const config::Node& document) {
  // These guesses keep a machine with many cores from running out of memory.
  constexpr std::uint64_t native_bytes = 256U << 20U;
  constexpr std::uint64_t python_bytes = 2048U << 20U;
  const auto stated = [&](const char* table, const char* key) -> std::uint64_t {
    const config::Node* node = document.find(config::KeyPath{table, key});
    return node == nullptr || node->scalar == Value("auto")
               ? 1
               : prepared.config.value(config::dotted({table, key})).count();
  };
  const ipc::Job& job = prepared.job;
  const config::RuntimeSettings& runtime = prepared.settings.runtime;
  std::uint64_t bytes =
      runtime.ranks * (prepared.settings.script
                           ? python_bytes
                           : data::Plan(job).ring.slot_bytes * 4 +
                                 (job.in_python.is_null() ? native_bytes : python_bytes));
  for (const auto& entry : job.cache.entries()) {
    bytes += entry.value["bytes"].count();
  }
  need_ = {std::max(need_.cpus, runtime.ranks * std::max(stated("runtime", "threads"),
                                                         stated("data", "workers"))),
           std::max<std::uint64_t>(need_.gpus, runtime.device == "cuda" ? runtime.ranks : 0),
           std::max(need_.memory_bytes, bytes)};
  gpus_ = std::max<std::uint64_t>(gpus_, prepared.survey["cards"].items().size());
}

void SweepPlan::refuse_if_changed(const Trial& trial, const launch::Prepared& prepared) const {
  const Value overview = folder_.overview_of(trial);
  const auto with_data = [&](Value settings, const Value& data) {
    for (const auto& [set, described] : data.entries()) {
      const Value& present = prepared.job.identity.data[set]["fingerprint"];
      if (!plugin::fingerprints_agree(overview["data"][set]["fingerprint"].text_or(""),
                                      present.text_or(""))) {
        settings.set("the fingerprint of data." + set, described["fingerprint"]);
      }
    }
    return parse_json(to_json(settings)).value();
  };
  const Value now = with_data(settings_known_to(overview["settings"], prepared.config),
                              prepared.job.identity.data);
  const Value before =
      config::ignoring_secrets(with_data(overview["settings"], overview["data"]), now);
  for (const Value* side : {&before, &now}) {
    for (const auto& [key, value] : side->entries()) {
      if (!before.entries().empty() && before[key] != now[key] && !may_change_in_sweep(key)) {
        throw bad_input(fmt::format(
            "{} ran with {} = {}, which is now {}, so the trials could not be compared; undo that, "
            "or sweep in another folder",
            folder_.run_of(trial).string(), key, to_json(before[key]), to_json(now[key])));
      }
    }
  }
}

void SweepPlan::plan(const config::Node& document, Settings& settings) {
  const config::Config sweep = resolve_sweep(document);
  StoredTrials stored(folder_);
  const std::string group = sweep.value("group").text_or(escape_invalid_utf8(
      std::filesystem::weakly_canonical(folder_.path() / "").parent_path().filename().string()));
  launch::ProbeSession session(*context_);
  session.client().begin_series();
  std::set<std::string> planned;
  for (const Point& point : points_of(document, sweep)) {
    config::Node own = document;
    config::overlay(own, point);
    launch::Prepared prepared = check(session, std::move(own), values_of(point), {});
    const Value values = config::Redactor(prepared.config.settings()).masked(values_of(point), "");
    if (!planned.insert(identity_of(values)).second) {
      throw bad_input(fmt::format(
          R"(two trials with {} differ only in secrets, which are not stored; put each into an environment variable, and write "${{NAME}}")",
          values_text(values)));
    }
    const Trial& trial = trials_.emplace_back(Trial{stored.claim(prepared.config, values), values});
    refuse_if_changed(trial, prepared);
    tomls_.push_back(
        renamed(prepared.unsettled_toml, settings.name + "-" + trial.name(), group, trial.name()));
    if (!first_) {
      settle_goal(settings.goal, sweep, first_.emplace(std::move(prepared)));
    }
  }
  session.client().dismiss_probe();
  stored.refuse_to_drop_the_rest();
  if (folder_.holds_sweep() && sweep.value("sweep.metric").is_null() &&
      sweep.value("sweep.mode").is_null()) {
    settings.goal = Settings::read(config::load_document(folder_.settings(), {})).goal;
  }
}

void SweepPlan::adopt_stored() {
  trials_ = folder_.read_trials();
  launch::ProbeSession session(*context_);
  session.client().begin_series();
  for (const Trial& trial : unfinished()) {
    launch::LaunchOptions launch_options;
    launch_options.recall(journal::RunFolder(folder_.run_of(trial)));
    launch::Prepared prepared =
        check(session, launch::read_config(*context_, folder_.config_of(trial), {}), trial.values,
              launch_options);
    if (!first_) {
      first_.emplace(std::move(prepared));
    }
  }
  session.client().dismiss_probe();
}

void SweepPlan::store(const Settings& settings) const {
  os::make_folders(folder_.configs());
  for (std::size_t at = 0; at < tomls_.size(); ++at) {
    context_->heartbeat.beat();
    os::replace_file(folder_.config_of(trials_[at]), tomls_[at]);
  }
  os::replace_file(folder_.settings(), settings.toml());
  folder_.write_trials(trials_);
}

std::vector<Trial> SweepPlan::unfinished() const {
  std::vector<Trial> left;
  std::ranges::copy_if(trials_, std::back_inserter(left), [&](const Trial& trial) {
    const Value state = folder_.overview_of(trial)["state"];
    return state != Value("completed") && state != Value("running");
  });
  return left;
}

std::vector<Slot> SweepPlan::slots(const Settings& settings) const {
  return divide({launch::usable_cpus(), gpus_, os::available_memory().bytes}, need_, trials_.size(),
                settings.parallel);
}

}  // namespace stoker::sweep
