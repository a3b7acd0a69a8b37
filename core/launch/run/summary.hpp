#pragma once

#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::launch {

// Returns a few lines on where a run stands, from what run.json or `stoker status --json` holds.
std::string summary_text(const Value& summary, const os::Path& folder);

}  // namespace stoker::launch
