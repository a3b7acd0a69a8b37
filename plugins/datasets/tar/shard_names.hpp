#pragma once

#include <string>
#include <vector>

namespace datasets {

// The files that a path stands for: itself, those of a folder, or those that its braces and
// wildcards name.
std::vector<std::string> find_shards(const std::string& pattern);

}  // namespace datasets
