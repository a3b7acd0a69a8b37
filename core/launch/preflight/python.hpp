#pragma once

#include "config/config.hpp"
#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Returns a path, or a name to look up in PATH. The program may not exist.
std::string wanted_interpreter(const config::Config& config);

// Finds the interpreter for [python], and writes its real executable into the config, since pyenv's
// `python` is a shell script. Throws if there is no interpreter, or it is too old.
void settle_interpreter(config::Config& config, ProbeSession& session);

}  // namespace stoker::launch
