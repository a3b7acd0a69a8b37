#pragma once

#include "storage/sweep/settings.hpp"

namespace stoker::sweep {

// Throws if trials have completed, and none has the metric.
void refuse_missing_metric(const Folder& folder, const Goal& goal);

enum class ResultFormat { columns, csv, json };

// Prints the ranking, and writes best.toml. Returns whether every trial has completed.
bool conclude_sweep(const Folder& folder, const Settings& settings, ResultFormat format);

}  // namespace stoker::sweep
