#pragma once

#include <vector>

#include "config/outline.hpp"

namespace stoker::config {

// Reports each key that no table declares, with the key that was probably meant: the same key in
// another table, or a similar key in the same table.
void report_unknown_keys(const Node& root, const std::vector<Table>& tables, Problems& problems);

}  // namespace stoker::config
