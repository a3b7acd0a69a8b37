#pragma once

#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// In each table, a key maps to a list with one value for each run, or null if that run has none.
struct Comparison {
  Value settings = Value::table();  // only the settings that differ
  Value origins = Value::table();   // code, data and libraries that differ
  Value results = Value::table();
};

Comparison compare(const std::vector<Value>& overviews);

}  // namespace stoker::review
