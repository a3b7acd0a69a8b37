// What the "auto" of runtime.device, runtime.ranks, runtime.threads and data.workers comes to.
#pragma once

#include "launch/preflight/preflight.hpp"
#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// What "auto" may plan for: the process's own, within STOKER_CPUS.
std::uint64_t usable_cpus();

// Throws if the config asks for what isn't there. Returns the probe's survey.
Value fit_to_hardware(config::Config& config, const Value& model_library,
                      const LaunchOptions& launch_options, ProbeSession& session);

}  // namespace stoker::launch
