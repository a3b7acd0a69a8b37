// Choosing a run's folder.
#pragma once

#include <string>

#include "journal/run_folder.hpp"

namespace stoker::cli {

// "runs/NAME-SUFFIX"; the suffix is by default the time.
os::Path default_folder(const std::string& name, const std::string& suffix = "");
// Likewise, and made, with a number if that one exists.
os::Path make_default_folder(const std::string& name);

void refuse_if_taken(const journal::RunFolder& folder, bool may_continue);

}  // namespace stoker::cli
