// Checks all that can be checked before a run starts, and prepares what its processes need.
#pragma once

#include <stoker/abi/host.h>

#include <cstdint>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/outline.hpp"
#include "launch/preflight/probe_session.hpp"
#include "supervisor/loop/supervisor.hpp"

namespace stoker::launch {

// This replaces runtime.setup_timeout until the config is known.
inline constexpr double unconfigured_setup_seconds = 1800;

// A config that the probe has checked against its plugins.
struct Checked {
  config::Config config;
  ipc::Job job;
  Value plugins;  // library and version, by name
  os::Fd cache;
  std::vector<Value> notes;    // log records that have been shown, and belong in the journal
  Value survey;                // as in launch/probe/survey.hpp
  std::string unsettled_toml;  // with every "auto" left as it is
  Value metrics;               // the names that the model reports, if it lists them
  Value libraries;             // as in launch/probe/versions.hpp
  Value clone;                 // JSON, if LaunchOptions::fetches_clone is set
};

struct Prepared : Checked {
  config::Settings settings;
  std::uint64_t total_steps = 0;  // 0 if a stream decides
  bool runs_kept_code = false;    // the command has adopted the code of an earlier launch
  std::vector<std::string> debugger{};
  supervisor::Placement placement{};

  std::string length_text() const;
};

struct LaunchOptions {
  config::Purpose purpose = config::Purpose::training;
  // The conditions of the checkpoint that the run continues from, or null, decide what "auto"
  // means.
  Value conditions{};
  Value prepared{};  // the results of `prepare` that the continued run has kept
  cluster::Launcher launcher{};
  bool online = false;
  bool fetches_clone = false;
  bool runs_elsewhere = false;        // as a Slurm job, so this machine's hardware doesn't matter
  bool is_checkup = false;            // for `stoker doctor`
  Value used_weights{};               // model.weights of the run that is continued
  bool lacks_frozen_weights = false;  // as its newest checkpoint does
  Value tracked_run{};                // if set, the probe opens each tracker with this run
  stoker_task task = STOKER_TASK_TRAIN;
  bool keeps_text = true;     // as in ipc::Job
  bool starts_early = false;  // ranks and loaders import while the probe checks

  // Fills in the options from the run in the folder, if there is one.
  void recall(const journal::RunFolder& folder);
};

// Throws if the config would not run.
Prepared prepare(supervisor::Context& context, const os::Path& file,
                 const std::vector<std::string>& overrides, const LaunchOptions& launch_options);

// Also throws if the config would not run. In a series of configs, the result can't be run.
Prepared prepare(ProbeSession& session, config::Node document, const LaunchOptions& launch_options);

config::Node read_config(supervisor::Context& context, const os::Path& file,
                         const std::vector<std::string>& overrides);

// The plan is valid while `prepared` keeps its cache. plan_processes.cpp defines this function.
supervisor::ProcessPlan plan_processes(const Prepared& prepared);

// Starts the Python ranks and loaders as spares. runtime.ranks must be a number.
void start_early(const config::Config& config, const Value& in_python,
                 const LaunchOptions& launch_options, supervisor::Context& context);

void set_folder(Prepared& prepared, const journal::RunFolder& folder);

// Overrides the config's numbers of loaders and threads per rank.
void set_process_counts(Prepared& prepared, std::uint64_t workers, std::uint64_t threads);

// Throws if the config's mirror is another run's. If `folder` is given and holds no run, the
// mirror's run is copied into it instead.
void restore_from_mirror(supervisor::Context& context, config::Node document,
                         const std::optional<os::Path>& folder);

// Asks a tracker for the clone that its agent wants run. launch/run/clone.hpp lists the keys.
Value fetch_clone(supervisor::Context& context, const std::string& tracker);

// Checks only [trackers], so it needs neither the run's data nor its other plugins. Returns a job
// with "config" and "libraries".
ipc::Job prepare_trackers(supervisor::Context& context, const os::Path& file,
                          const std::vector<std::string>& overrides);

}  // namespace stoker::launch
