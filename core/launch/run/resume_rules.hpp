#pragma once

#include "foundation/base/value.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::launch {

// Throws, naming all that differs, unless the prepared run can continue from this checkpoint.
// Evaluation sets and hooks may be added and removed.
void refuse_unless_continuable(const Prepared& prepared, const Value& manifest,
                               const os::Path& folder, bool data_moved);

}  // namespace stoker::launch
