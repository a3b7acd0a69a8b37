#pragma once

#include <string>
#include <vector>

namespace datasets {

// Expands as the braceexpand package does for WebDataset: "{08..10}" gives 08, 09 and 10,
// "{0..4..2}" gives 0, 2 and 4, and "{a,b{1,2}}" gives a, b1 and b2. A brace without a partner
// stays as it is, since a folder's name may have one.
std::vector<std::string> expand_braces(const std::string& pattern);

}  // namespace datasets
