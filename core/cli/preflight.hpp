// Everything that can be checked before a run starts, and what its processes then need.
#pragma once

#include <stoker/abi/host.h>

#include <cstdint>
#include <string>
#include <vector>

#include "cli/probing.hpp"
#include "config/config.hpp"
#include "config/outline.hpp"
#include "supervisor/supervisor.hpp"

namespace stoker::cli {

// What stands in for runtime.setup_timeout until the config is known.
inline constexpr double unconfigured_setup_seconds = 1800;

struct Prepared {
  config::Config config;
  supervisor::Assignment assignment;
  std::uint64_t total_steps = 0;  // 0 if a stream decides
  Value plugins;                  // library and version, by name
  std::vector<Value> notes;       // log records that have been shown, and belong in the journal
  Value survey;                   // as in probe/survey.hpp
  std::string unsettled_toml;     // with every "auto" left as it is
  Value metrics;                  // that the model reports, if it can tell
  Value libraries;                // as in probe/versions.hpp

  std::string length_text() const;
};

struct Situation {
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

  // From the run that the folder may hold.
  void recall(const journal::RunFolder& folder);
};

// Throws if the config would not run.
Prepared prepare(supervisor::Surroundings& surroundings, const os::Path& file,
                 const std::vector<std::string>& overrides, const Situation& situation);

// Likewise. In a series of configs, the result can't be run.
Prepared prepare(Probing& probing, config::Node document, const Situation& situation);

config::Node read_config(supervisor::Surroundings& surroundings, const os::Path& file,
                         const std::vector<std::string>& overrides);

void set_folder(supervisor::Assignment& assignment, const journal::RunFolder& folder);

// For each rank, in place of what the config says.
void set_crew_size(supervisor::Assignment& assignment, std::uint64_t workers,
                   std::uint64_t threads);

// Checks only [trackers], so it needs neither the run's data nor its other plugins. Returns a job
// with "config" and "libraries".
link::Job prepare_trackers(supervisor::Surroundings& surroundings, const os::Path& file,
                           const std::vector<std::string>& overrides);

}  // namespace stoker::cli
