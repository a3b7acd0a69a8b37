// Which of a run's checkpoints is its best, for those who only read them.
#pragma once

#include <optional>
#include <string>

#include "storage/checkpoint/retention.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::checkpoint {

// By their manifests. Nothing if none has a finite value of this metric.
std::optional<Kept> best_in(const Store& store, const std::string& metric, bool higher_is_better);

// As a run's result has it.
Value describe_best(const Store& store, const Kept& best, const std::string& metric);

}  // namespace stoker::checkpoint
