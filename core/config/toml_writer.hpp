// Writing TOML. toml++ would sort keys, whose order matters here, and print 0.1 with 17 digits.
#pragma once

#include <string>

#include "config/node.hpp"
#include "foundation/base/value.hpp"

namespace stoker::config {

// On one line. Read as part of a config, it gives the same value: references are escaped,
// unless `escapes` is false.
std::string toml_value(const Value& value, bool escapes = true);
std::string toml_key(const KeyPath& path);

}  // namespace stoker::config
