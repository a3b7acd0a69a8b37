#pragma once

#include <optional>
#include <string>

#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

// Decides whether typed text was TOML or a bare string, now that its key's type is known.
void settle(Node& node, const Option& option);

// The value as plugins get it: paths absolute, durations in seconds, sizes in bytes. Nothing, after
// adding to the problems, if it doesn't fit the option. `key` names it in the message.
std::optional<Value> check_value(Node node, const Option& option, const std::string& key,
                                 Problems& problems);

}  // namespace stoker::config
