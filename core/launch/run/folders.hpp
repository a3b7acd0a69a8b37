// Choosing a run's folder.
#pragma once

#include <string>

#include "storage/journal/run_folder.hpp"
#include "supervisor/output/console.hpp"

namespace stoker::launch {

// "runs/NAME-SUFFIX"; the suffix is by default the time.
os::Path default_folder(const std::string& name, const std::string& suffix = "");
// Likewise, with a number if that one exists.
os::Path unused_default_folder(const std::string& name);
// And made, so that no other run takes it.
os::Path make_default_folder(const std::string& name);

void refuse_if_taken(const journal::RunFolder& folder, bool may_continue);

// Its config.toml may then have keys that this one refuses.
void warn_if_from_later_release(const journal::RunFolder& folder, supervisor::Console& console);

}  // namespace stoker::launch
