// What it takes to repeat a run, beside its config.
#pragma once

#include <string>
#include <vector>

#include "launch/preflight/preflight.hpp"

namespace stoker::launch {

// Adds the provenance to `summary`. `before` is what an earlier start wrote to run.json, or null.
void add_provenance(Value& summary, const Value& before, const Prepared& prepared, const Value& git,
                    const std::vector<std::string>& words, const Secrets& secrets);

}  // namespace stoker::launch
