// Values between the processes of a run. The bytes are never stored, and so may change.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace stoker {

// These keep every byte and number as it is.
std::string pack(const Value& value);
void pack_onto(std::string& bytes, const Value& value);
std::optional<Value> unpack(std::string_view bytes);

}  // namespace stoker
