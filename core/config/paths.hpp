#pragma once

#include <string>

#include "foundation/os/files.hpp"

namespace stoker::config {

// Absolute, with "~" and "~user" expanded. It need not exist.
os::Path resolve_path(const std::string& written, const os::Path& base);

}  // namespace stoker::config
