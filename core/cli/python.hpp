#pragma once

#include "cli/probing.hpp"
#include "config/config.hpp"

namespace stoker::cli {

// Finds the interpreter that [python] means, and writes it into the config: the program itself,
// since pyenv's `python` is a shell script. Throws if there is none, or it is too old.
void settle_interpreter(config::Config& config, Probing& probing);

}  // namespace stoker::cli
