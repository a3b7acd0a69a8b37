// "example:NAME" names a config that comes with Stoker, wherever Stoker is installed.
#pragma once

#include <string>
#include <vector>

#include "foundation/os/files.hpp"

namespace stoker::config {

inline constexpr std::string_view example_prefix = "example:";

// The names include the prefix.
std::vector<std::string> example_names();

// Throws, and lists the examples, if there is no example of this name.
os::Path example_path(const std::string& name);

}  // namespace stoker::config
