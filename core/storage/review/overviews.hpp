#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// Returns one overview for each run in or below these folders, and warns of damaged runs.
std::vector<Value> read_overviews(const std::vector<std::string>& folders);

// Works like read_overviews(), but throws if one of the folders holds no run.
std::vector<Value> require_overviews(const std::vector<std::string>& folders);

// Returns the runs' folders, without the parent folders that they all share.
std::vector<std::string> short_labels(const std::vector<Value>& overviews);

}  // namespace stoker::review
