#pragma once

#include "cli/sweep_plan.hpp"
#include "syntax/arguments.hpp"

namespace stoker::cli {

// Prints the ranking, and writes best.toml. Returns whether every trial has completed.
bool conclude_sweep(const sweep::Folder& folder, const SweepSettings& settings,
                    const syntax::Arguments& arguments);

}  // namespace stoker::cli
