#pragma once

#include <string>

#include "base/value.hpp"
#include "os/files.hpp"

namespace stoker::cli {

// A few lines on where a run stands, from what run.json or `stoker status --json` holds.
std::string summary_text(const Value& summary, const os::Path& folder);

}  // namespace stoker::cli
