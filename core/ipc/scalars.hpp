// Scalars that plugins log travel as packed bytes, so that the thread which trains only copies
// them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::ipc {

void append_scalar(std::string& packed, std::uint64_t step, std::string_view name, double value);

// A table of "step" and "values" for each run of scalars with one step.
std::vector<Value> unpack_scalars(std::string_view packed);

}  // namespace stoker::ipc
