#pragma once

#include <optional>
#include <string>

#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

// Decides whether typed text was TOML or a bare string, now that its key's type is known.
void settle(Node& node, const Option& option);

// Returns the value as plugins get it: paths absolute, durations in seconds, sizes in bytes. If the
// value doesn't fit the option, this adds a problem that names `key`, and returns nothing.
std::optional<Value> check_value(Node node, const Option& option, const std::string& key,
                                 Problems& problems);

}  // namespace stoker::config
