#pragma once

#include "data/order/plan.hpp"
#include "tools/plugin_test/checks/writing.hpp"

namespace stoker::plugin_test {

// Tests a set's dataset on some of its samples, and each transform on the output of what precedes
// it. It calls `begin` with each table. A plugin that fails to run ends the test.
void try_set(const data::Plan& plan, std::size_t set, const Setting& setting,
             const std::function<void(const std::string& table)>& begin);

}  // namespace stoker::plugin_test
