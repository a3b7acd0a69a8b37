// toml++ is not used for writing, since it sorts keys and prints 0.1 with 17 digits.
#pragma once

#include <string>

#include "config/node.hpp"
#include "foundation/base/value.hpp"

namespace stoker::config {

// Writes a value on one line, with its keys in order. References are escaped unless `escapes` is
// false, so that a config reads the text back as the same value.
std::string toml_value(const Value& value, bool escapes = true);
std::string toml_key(const KeyPath& path);

}  // namespace stoker::config
