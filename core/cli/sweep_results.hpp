#pragma once

#include "sweep/settings.hpp"
#include "syntax/arguments.hpp"

namespace stoker::cli {

// Throws if trials have completed, and none has the metric.
void refuse_missing_metric(const sweep::Folder& folder, const sweep::Goal& goal);

// Prints the ranking, and writes best.toml. Returns whether every trial has completed.
bool conclude_sweep(const sweep::Folder& folder, const sweep::Settings& settings,
                    const syntax::Arguments& arguments);

}  // namespace stoker::cli
