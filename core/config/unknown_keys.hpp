#pragma once

#include <vector>

#include "config/outline.hpp"

namespace stoker::config {

// Reports each key that no table declares, with the key that was probably meant: one spelt alike
// in the same table, or the same one in another table.
void report_unknown_keys(const Node& root, const std::vector<Table>& tables, Problems& problems);

}  // namespace stoker::config
