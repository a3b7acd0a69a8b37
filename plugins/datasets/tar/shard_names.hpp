#pragma once

#include <string>
#include <vector>

namespace datasets {

// As a shell does: "a-{08..10}" gives a-08, a-09 and a-10, and "{a,b}" gives a and b.
std::vector<std::string> expand_braces(const std::string& pattern);

// The files that a path stands for: itself, those of a folder, or those that its braces and
// wildcards name.
std::vector<std::string> find_shards(const std::string& pattern);

}  // namespace datasets
