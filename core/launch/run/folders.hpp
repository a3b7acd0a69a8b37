// Choosing a run's folder.
#pragma once

#include <string>

#include "storage/journal/run_folder.hpp"
#include "supervisor/output/console.hpp"

namespace stoker::launch {

// Returns "runs/NAME-SUFFIX". The default suffix is the current time.
os::Path default_folder(const std::string& name, const std::string& suffix = "");
// Returns default_folder(name), with a number appended if that folder exists.
os::Path unused_default_folder(const std::string& name);
// Creates an unused default folder, so that no other run takes it.
os::Path make_default_folder(const std::string& name);

void refuse_if_taken(const journal::RunFolder& folder, bool may_continue);

// A later release's config.toml may have keys that this release refuses.
void warn_if_from_later_release(const journal::RunFolder& folder, supervisor::Console& console);

}  // namespace stoker::launch
