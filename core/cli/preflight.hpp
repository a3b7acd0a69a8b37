// Everything that can be checked before a run starts, and what its processes then need.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/outline.hpp"
#include "supervisor/supervisor.hpp"

namespace stoker::cli {

// What stands in for runtime.setup_timeout until the config is known.
inline constexpr double unconfigured_setup_seconds = 1800;

struct Prepared {
  config::Config config;
  supervisor::Assignment assignment;
  std::uint64_t total_steps = 0;
  Value plugins;             // library and version, by name
  std::vector<Value> notes;  // log records that have been shown, and belong in the journal
};

// `conditions` are those of the checkpoint that the run will continue from, or null. They decide
// what "auto" means. Throws if the config would not run.
Prepared prepare(supervisor::Surroundings& surroundings, const os::Path& file,
                 const std::vector<std::string>& overrides, config::Purpose purpose,
                 const Value& conditions, bool online = false);

// Checks only [trackers], so it needs neither the run's data nor its other plugins. Returns a job
// with "config" and "libraries".
Value prepare_trackers(supervisor::Surroundings& surroundings, const os::Path& file,
                       const std::vector<std::string>& overrides);

}  // namespace stoker::cli
