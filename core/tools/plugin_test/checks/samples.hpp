#pragma once

#include "data/order/plan.hpp"
#include "tools/plugin_test/checks/writing.hpp"

namespace stoker::plugin_test {

// Examines a set's dataset on some of its samples, and each transform on what comes before it.
// It calls `begin` with each table. One that fails to run ends the trial.
void try_set(const data::Plan& plan, std::size_t set, const Setting& setting,
             const std::function<void(const std::string& table)>& begin);

}  // namespace stoker::plugin_test
