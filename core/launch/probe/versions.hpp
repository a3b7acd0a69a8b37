#pragma once

#include "foundation/base/value.hpp"

namespace stoker::probe {

// Of what this process has loaded: {libraries, python}, each by name. The second is there only in
// an interpreter.
Value loaded_versions();

}  // namespace stoker::probe
