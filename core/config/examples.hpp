// The configs that come with an install, which "example:NAME" names wherever that lies.
#pragma once

#include <string>
#include <vector>

#include "foundation/os/files.hpp"

namespace stoker::config {

inline constexpr std::string_view example_prefix = "example:";

// With the prefix.
std::vector<std::string> example_names();

// Throws, listing them, if there is no such example.
os::Path example_path(const std::string& name);

}  // namespace stoker::config
