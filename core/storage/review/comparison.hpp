#pragma once

#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::review {

// Each part is a table that has, under every key, a list with one value a run; null where that run
// has none.
struct Comparison {
  Value settings = Value::table();  // those that differ
  Value origins = Value::table();   // code, data and libraries that differ
  Value results = Value::table();
};

Comparison compare(const std::vector<Value>& overviews);

}  // namespace stoker::review
