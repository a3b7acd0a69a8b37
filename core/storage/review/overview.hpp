// These functions describe a run from its folder, without reading its journal.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::review {

// Returns what `stoker status --json` prints.
Value status_of(const journal::RunFolder& folder);

// Returns one run of `stoker ls --json`. A damaged folder gives the readable part and a "problem".
Value overview_of(const os::Path& folder);

// Finds the runs, even damaged ones, in these folders and up to four levels below, sorted by path.
std::vector<os::Path> find_runs(const std::vector<std::string>& folders);

}  // namespace stoker::review
