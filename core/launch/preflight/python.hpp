#pragma once

#include "config/config.hpp"
#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Finds the interpreter that [python] means, and writes it into the config: the program itself,
// since pyenv's `python` is a shell script. Throws if there is none, or it is too old.
void settle_interpreter(config::Config& config, ProbeSession& session);

}  // namespace stoker::launch
