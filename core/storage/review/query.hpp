// These filter and sort overviews by a key, which names an overview's field, a metric or a setting.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// Returns the metric of checkpoint.best, or else a loss, preferably an evaluation set's, or else
// "".
std::string best_metric_of(const Value& overview);

// Returns null if this run doesn't have the key.
Value field_of(const Value& overview, const std::string& key);

// Throws, and suggests a spelling, if there are runs and none of them has the key.
void require_key(const std::vector<Value>& overviews, const std::string& key);

std::string key_of_condition(const std::string& condition);

// Keeps the runs that meet all conditions: KEY=VALUE, or one of != < <= > >= and ~ (contains).
void keep_where(std::vector<Value>& overviews, const std::vector<std::string>& conditions);

// Sorts in ascending order, by start time if `key` is "". The key "best" puts the best run first.
// Runs without a value come last, even if `reversed`.
void sort_by(std::vector<Value>& overviews, const std::string& key, bool reversed);

}  // namespace stoker::review
