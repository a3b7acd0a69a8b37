// Resolves "auto" in runtime.device, runtime.ranks, runtime.threads and data.workers.
#pragma once

#include "launch/preflight/preflight.hpp"
#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Returns how many CPUs "auto" may plan for: the process's CPU budget, capped by STOKER_CPUS.
std::uint64_t usable_cpus();

// Throws if the config asks for hardware that isn't there. Returns the probe's survey.
Value fit_to_hardware(config::Config& config, const Value& model_library,
                      const LaunchOptions& launch_options, ProbeSession& session);

struct ProcessCounts {
  std::uint64_t workers;
  std::uint64_t threads;
};

// Returns what data.workers and runtime.threads come to.
ProcessCounts process_counts(const config::Config& config, const LaunchOptions& launch_options,
                             std::uint64_t ranks_on_node);

}  // namespace stoker::launch
