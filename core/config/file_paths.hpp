#pragma once

#include <string>

#include "foundation/os/files.hpp"

namespace stoker::config {

// Returns an absolute path, with "~" and "~user" expanded. The path need not exist.
os::Path resolve_path(const std::string& written, const os::Path& base);

}  // namespace stoker::config
