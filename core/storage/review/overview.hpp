// What a run's folder says about the run, without reading its journal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::review {

// What `stoker status --json` prints.
Value status_of(const journal::RunFolder& folder);

// One run of `stoker ls --json`. A folder that can't be read gives what can, and a "problem".
Value overview_of(const os::Path& folder);

// The runs in these folders, or a few levels below, by path; and whatever looks like a damaged one.
std::vector<os::Path> find_runs(const std::vector<std::string>& folders);

}  // namespace stoker::review
