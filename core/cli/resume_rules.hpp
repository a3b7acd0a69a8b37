#pragma once

#include "base/value.hpp"
#include "cli/preflight.hpp"

namespace stoker::cli {

// Throws, naming all that differs, unless the prepared run can continue from this checkpoint.
// Evaluation sets and hooks may be added and removed.
void refuse_unless_continuable(const Prepared& prepared, const Value& manifest,
                               const os::Path& folder, bool data_moved);

}  // namespace stoker::cli
