#pragma once

#include "foundation/base/value.hpp"

namespace stoker::probe {

// Returns {libraries, python}: the versions of the libraries and Python packages that this process
// has loaded, by name. A native process has no "python".
Value loaded_versions();

}  // namespace stoker::probe
