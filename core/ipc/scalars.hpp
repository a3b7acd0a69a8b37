// Scalars that plugins log are sent as packed bytes, so that the training thread only copies them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::ipc {

void append_scalar(std::string& packed, std::uint64_t step, std::string_view name, double value);

// Returns a table with "step" and "values" for each group of consecutive scalars of one step.
std::vector<Value> unpack_scalars(std::string_view packed);

}  // namespace stoker::ipc
