// Picking and ordering overviews by a key: one of their own, a metric's name or a setting's.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// Null if this run doesn't have it.
Value field_of(const Value& overview, const std::string& key);

// Throws, with the likely spelling, if there are runs and none has it.
void require_key(const std::vector<Value>& overviews, const std::string& key);

std::string key_of_condition(const std::string& condition);

// Keeps those for which KEY=VALUE holds, or the like with != < <= > >= or ~ (contains).
void keep_where(std::vector<Value>& overviews, const std::vector<std::string>& conditions);

// By default as they started. Rising, but "best" puts the best first. Either way, runs without a
// value come last.
void sort_by(std::vector<Value>& overviews, const std::string& key, bool reversed);

}  // namespace stoker::review
