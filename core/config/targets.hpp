// Values that name code: "file.py:Name" or "package.module:name", alone or under any `target` key.
#pragma once

#include "config/node.hpp"

namespace stoker::config {

// With each file's path absolute.
Value with_resolved_targets(const Node& node);

// With each file's name alone, so that code may move without counting as other code.
Value without_target_folders(const Value& value, bool is_target = true);

// Whether two targets name different things, wherever those lie.
bool name_different_things(const Value& target, const Value& other);

// All that it names, in order.
std::vector<std::string> targets_in(const Value& value, bool is_target = true);

// Whether two equal values have a table in another order that the code gets as a dict.
// `are_arguments` says that they are themselves an `args`, whose order is that of keywords.
bool reorders_a_dict(const Value& before, const Value& now, bool are_arguments);

}  // namespace stoker::config
