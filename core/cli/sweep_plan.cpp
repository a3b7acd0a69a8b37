#include "cli/sweep_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "checkpoint/store.hpp"
#include "cli/batch_script.hpp"
#include "cli/hardware.hpp"
#include "config/document.hpp"
#include "config/references.hpp"
#include "config/resolve.hpp"
#include "config/rules.hpp"
#include "config/toml_writer.hpp"
#include "data/plan.hpp"
#include "os/limits.hpp"
#include "sweep/space.hpp"

namespace stoker::cli {
namespace {

config::Config resolve_sweep(config::Node document) {
  document.child("sweep", document.origin);
  return config::resolve(std::move(document), config::Purpose::sweep_only,
                         [](auto& /*plugins*/, const auto& /*path*/) {});
}

void settle_goal(sweep::Goal& goal, const config::Config& sweep, const Prepared& trial) {
  if (!goal.metric.empty() && !goal.metric.starts_with("train/")) {
    config::Config with_metric = trial.config;
    with_metric.add(*sweep.find("sweep.metric"));
    std::vector<std::string> reported;
    for (const Value& name : trial.metrics.items()) {
      reported.push_back(name.text());
    }
    config::Problems problems;
    config::check_metric_names(with_metric, reported, problems);
    problems.throw_if_any();
  }
  if (goal.metric.empty()) {
    const config::Settings& settings = trial.assignment.settings;
    const std::string& best = settings.checkpoint.best_metric;
    goal.metric =
        !best.empty() ? best : settings.sets[settings.sets.size() > 1 ? 1 : 0].name + "/loss";
    goal.higher_is_better = sweep.value("sweep.mode").is_null()
                                ? settings.checkpoint.higher_is_better
                                : goal.higher_is_better;
  }
}

// Whatever the order of their keys.
std::string identity_of(const Value& values) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : values.entries()) {
    parts.push_back(key + "=" + to_json(value));
  }
  std::ranges::sort(parts);
  return join(parts, "\n");
}

// They say how a trial is run, and not what it is.
bool may_change_in_sweep(std::string_view key) {
  return std::ranges::any_of(
      std::array{"name", "group", "runtime.", "slurm.", "python.", "data.workers", "data.prefetch",
                 "train.max_time", "checkpoint.every_", "checkpoint.keep_", "model.weights"},
      [&](const char* start) { return key.starts_with(start); });
}

}  // namespace

SweepSettings SweepSettings::read(const config::Node& document) {
  const config::Config config = resolve_sweep(document);
  const Value& parallel = config.value("sweep.parallel");
  return {config.value("name").text(),
          {config.value("sweep.metric").text_or(""), config.value("sweep.mode") == Value("max")},
          parallel.is(Value::Type::integer) ? std::optional(parallel.count()) : std::nullopt};
}

std::string SweepSettings::toml() const {
  return fmt::format("name = {}\n\n[sweep]\nmetric = {}\nmode = \"{}\"\nparallel = {}\n",
                     config::toml_value(name), config::toml_value(goal.metric),
                     goal.higher_is_better ? "max" : "min",
                     config::toml_value(parallel ? Value(*parallel) : Value("auto")));
}

Prepared SweepPlan::check(Probing& probing, config::Node document, const sweep::Trial& trial) {
  Situation situation{.runs_elsewhere = runs_elsewhere_};
  const journal::RunFolder run(folder_.run_of(trial));
  if (run.holds_run()) {
    situation.conditions =
        checkpoint::Store(run.checkpoints()).newest_manifest().value_or(Value())["conditions"];
    situation.used_weights = run.read_summary()["settings"]["model.weights"];
  }
  // Here it would take all GPUs, and not its share.
  if (const config::Node* ranks = document.find(config::KeyPath{"runtime", "ranks"});
      ranks != nullptr && ranks->scalar == Value("auto") && !runs_elsewhere_) {
    document.find("runtime")->remove("ranks");
  }
  try {
    Prepared prepared = prepare(probing, document, situation);
    refuse_written_secrets(prepared.config);
    note_needs(prepared, document);
    return prepared;
  } catch (const Failure& failure) {
    throw bad_input(fmt::format("with {}, so no trial has been started: {}",
                                sweep::values_text(trial.values), failure.what()));
  }
}

void SweepPlan::note_needs(const Prepared& prepared, const config::Node& document) {
  // Guesses, which keep a machine with many cores from running out of memory.
  constexpr std::uint64_t native_bytes = 256U << 20U;
  constexpr std::uint64_t python_bytes = 2048U << 20U;
  const auto stated = [&](const char* table, const char* key) -> std::uint64_t {
    const config::Node* node = document.find(config::KeyPath{table, key});
    return node == nullptr || node->scalar == Value("auto")
               ? 1
               : prepared.config.value(config::dotted({table, key})).count();
  };
  const Value& job = prepared.assignment.job;
  const config::RuntimeSettings& runtime = prepared.assignment.settings.runtime;
  std::uint64_t bytes =
      runtime.ranks * (data::Plan(job).ring.slot_bytes * 4 +
                       (job["in_python"].is_null() ? native_bytes : python_bytes));
  for (const auto& entry : job["cache"].entries()) {
    bytes += entry.value["bytes"].count();
  }
  need_ = {std::max(need_.cpus, runtime.ranks * std::max(stated("runtime", "threads"),
                                                         stated("data", "workers"))),
           std::max<std::uint64_t>(need_.gpus, runtime.device == "cuda" ? runtime.ranks : 0),
           std::max(need_.memory_bytes, bytes)};
  gpus_ = std::max<std::uint64_t>(gpus_, prepared.survey["cards"].items().size());
}

void SweepPlan::refuse_if_changed(const sweep::Trial& trial, const config::Config& config) const {
  const Value before = folder_.overview_of(trial)["settings"];
  const Value now = parse_json(to_json(config.shown_values())).value();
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

void SweepPlan::plan(const config::Node& document, SweepSettings& settings) {
  const config::Config sweep = resolve_sweep(document);
  std::map<std::string, sweep::Trial> stored;
  std::uint64_t highest = 0;
  for (const sweep::Trial& trial :
       folder_.holds_sweep() ? folder_.read_trials() : std::vector<sweep::Trial>()) {
    stored[identity_of(trial.values)] = trial;
    highest = std::max(highest, trial.number);
  }
  const std::string group = sweep.value("group").text_or(escape_invalid_utf8(
      std::filesystem::weakly_canonical(folder_.path() / "").parent_path().filename().string()));
  Probing probing(*surroundings_);
  probing.client().begin_series();
  for (sweep::Point& point : sweep::points_of(document, sweep)) {
    const Value values = sweep::values_of(point);
    const auto known = stored.extract(identity_of(values));
    const sweep::Trial& trial =
        trials_.emplace_back(sweep::Trial{known ? known.mapped().number : ++highest, values});
    for (const auto& [key, text] :
         {std::pair("name", settings.name + "-" + trial.name()), {"group", group}}) {
      point.push_back({{key}, config::Node::of(config::escape_references(text), document.origin)});
    }
    config::Node own = document;
    config::overlay(own, point);
    Prepared prepared = check(probing, std::move(own), trial);
    refuse_if_changed(trial, prepared.config);
    tomls_.push_back(prepared.unsettled_toml);
    if (!first_) {
      settle_goal(settings.goal, sweep, first_.emplace(std::move(prepared)));
    }
  }
  probing.client().dismiss_probe();
  for (const auto& [identity, trial] : stored) {
    if (journal::RunFolder(folder_.run_of(trial)).holds_run()) {
      throw bad_input(fmt::format(
          "{} ran with {}, which the sweep no longer has; undo that, or sweep in another folder",
          folder_.run_of(trial).string(), sweep::values_text(trial.values)));
    }
  }
}

void SweepPlan::adopt_stored() {
  trials_ = folder_.read_trials();
  Probing probing(*surroundings_);
  probing.client().begin_series();
  for (const sweep::Trial& trial : unfinished()) {
    Prepared prepared =
        check(probing, read_config(*surroundings_, folder_.config_of(trial), {}), trial);
    if (!first_) {
      first_.emplace(std::move(prepared));
    }
  }
  probing.client().dismiss_probe();
}

void SweepPlan::store(const SweepSettings& settings) const {
  os::make_folders(folder_.configs());
  for (std::size_t at = 0; at < tomls_.size(); ++at) {
    surroundings_->pulse.beat();
    os::replace_file(folder_.config_of(trials_[at]), tomls_[at]);
  }
  os::replace_file(folder_.settings(), settings.toml());
  folder_.write_trials(trials_);
}

std::vector<sweep::Trial> SweepPlan::unfinished() const {
  std::vector<sweep::Trial> left;
  std::ranges::copy_if(trials_, std::back_inserter(left), [&](const sweep::Trial& trial) {
    const Value state = folder_.overview_of(trial)["state"];
    return state != Value("completed") && state != Value("running");
  });
  return left;
}

std::vector<sweep::Slot> SweepPlan::slots(const SweepSettings& settings) const {
  return sweep::divide({usable_cpus(), gpus_, os::available_memory().bytes}, need_, trials_.size(),
                       settings.parallel);
}

}  // namespace stoker::cli
