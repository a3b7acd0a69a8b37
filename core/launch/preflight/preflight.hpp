// Everything that can be checked before a run starts, and what its processes then need.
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

// What stands in for runtime.setup_timeout until the config is known.
inline constexpr double unconfigured_setup_seconds = 1800;

struct Prepared {
  config::Config config;
  ipc::Job job;
  config::Settings settings;
  os::Fd cache;
  std::uint64_t total_steps = 0;  // 0 if a stream decides
  Value plugins;                  // library and version, by name
  std::vector<Value> notes;       // log records that have been shown, and belong in the journal
  Value survey;                   // as in launch/probe/survey.hpp
  std::string unsettled_toml;     // with every "auto" left as it is
  Value metrics;                  // that the model reports, if it can tell
  Value libraries;                // as in launch/probe/versions.hpp
  std::vector<std::string> debugger{};
  supervisor::Placement placement{};

  std::string length_text() const;
};

struct LaunchOptions {
  config::Purpose purpose = config::Purpose::training;
  // Those of the checkpoint that the run will continue from, or null. They decide what "auto"
  // means.
  Value conditions{};
  Value prepared{};  // what that run has kept of its plugins' `prepare`
  cluster::Launcher launcher{};
  bool online = false;
  bool runs_elsewhere = false;  // as a Slurm job, so this machine's hardware doesn't matter
  bool is_checkup = false;      // for `stoker doctor`
  Value used_weights{};         // model.weights of the run that is continued
  stoker_task task = STOKER_TASK_TRAIN;
  bool keeps_text = true;  // as in ipc::Job

  // From the run that the folder may hold.
  void recall(const journal::RunFolder& folder);
};

// Throws if the config would not run.
Prepared prepare(supervisor::Context& context, const os::Path& file,
                 const std::vector<std::string>& overrides, const LaunchOptions& launch_options);

// Likewise. In a series of configs, the result can't be run.
Prepared prepare(ProbeSession& session, config::Node document, const LaunchOptions& launch_options);

config::Node read_config(supervisor::Context& context, const os::Path& file,
                         const std::vector<std::string>& overrides);

// The plan is valid while `prepared` keeps its cache. It is in process_plan.cpp.
supervisor::ProcessPlan plan_processes(const Prepared& prepared);

void set_folder(Prepared& prepared, const journal::RunFolder& folder);

// For each rank, in place of what the config says.
void set_process_counts(Prepared& prepared, std::uint64_t workers, std::uint64_t threads);

// Checks only [trackers], so it needs neither the run's data nor its other plugins. Returns a job
// with "config" and "libraries".
ipc::Job prepare_trackers(supervisor::Context& context, const os::Path& file,
                          const std::vector<std::string>& overrides);

}  // namespace stoker::launch
