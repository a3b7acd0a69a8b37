#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::launch {

// Returns a few lines on where a run stands, from what run.json or `stoker status --json` holds.
std::string summary_text(const Value& summary, const os::Path& folder,
                         std::optional<std::uint64_t> checkpoint_step);
// This looks in the folder for the newest checkpoint.
std::string summary_text(const Value& summary, const os::Path& folder);

}  // namespace stoker::launch
