#pragma once

#include "sweep/settings.hpp"
#include "syntax/arguments.hpp"

namespace stoker::cli {

// Prints the ranking, and writes best.toml. Returns whether every trial has completed.
bool conclude_sweep(const sweep::Folder& folder, const sweep::Settings& settings,
                    const syntax::Arguments& arguments);

}  // namespace stoker::cli
