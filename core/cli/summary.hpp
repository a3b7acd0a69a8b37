#pragma once

#include <string>

#include "base/value.hpp"
#include "journal/run_folder.hpp"

namespace stoker::cli {

// What `stoker status --json` prints.
Value status_of(const journal::RunFolder& folder);

// A few lines on where a run stands, from what run.json or `stoker status --json` holds.
std::string summary_text(const Value& summary, const os::Path& folder);

}  // namespace stoker::cli
