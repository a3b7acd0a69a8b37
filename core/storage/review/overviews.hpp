#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// Of the runs in or below these folders, each once. Damaged ones get a warning too.
std::vector<Value> read_overviews(const std::vector<std::string>& folders);

// Likewise, but it throws if a folder has none.
std::vector<Value> require_overviews(const std::vector<std::string>& folders);

// The runs' folders, without the parents that they all share.
std::vector<std::string> short_labels(const std::vector<Value>& overviews);

}  // namespace stoker::review
