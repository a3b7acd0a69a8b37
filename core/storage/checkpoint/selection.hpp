#pragma once

#include <optional>
#include <string>

#include "storage/checkpoint/retention.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::checkpoint {

// Finds the best checkpoint from the manifests. Returns nothing if none has a finite `metric`.
std::optional<Kept> best_in(const Store& store, const std::string& metric, bool higher_is_better);

// Describes the best checkpoint in the form that a run's result has.
Value describe_best(const Store& store, const Kept& best, const std::string& metric);

}  // namespace stoker::checkpoint
