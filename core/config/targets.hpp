// A target names code as "file.py:Name" or "package.module:name", alone or under any `target` key.
#pragma once

#include "config/node.hpp"

namespace stoker::config {

// Returns the value with the path of each target's file made absolute.
Value with_resolved_targets(const Node& node);

// Strips the folder from each target's file, so that code which has moved still compares equal.
Value without_target_folders(const Value& value, bool is_target = true);

// Returns whether the names after the colon differ. The files and modules are ignored.
bool name_different_things(const Value& target, const Value& other);

// Returns all targets in the value, in order.
std::vector<std::string> targets_in(const Value& value, bool is_target = true);

// Returns whether two equal values differ in the key order of a table that Python gets as a dict.
// `are_arguments` says that the values are an `args` table, whose own order doesn't matter.
bool reorders_a_dict(const Value& before, const Value& now, bool are_arguments);

}  // namespace stoker::config
