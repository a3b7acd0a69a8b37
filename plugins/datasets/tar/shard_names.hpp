#pragma once

#include <string>
#include <vector>

namespace datasets {

// Returns the files that a path names: the file itself, a folder's archives, or the matches of its
// braces and wildcards.
std::vector<std::string> find_shards(const std::string& pattern);

}  // namespace datasets
