#pragma once

#include <stoker/plugin.h>

#include <deque>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::plugin {

// Presents a Value as a stoker_value.
class ValueView {
 public:
  explicit ValueView(Value value) : value_(std::move(value)), root_(add("", value_)) {}
  ValueView(const ValueView&) = delete;
  ValueView& operator=(const ValueView&) = delete;

  const stoker_value* raw() const { return root_; }

 private:
  const stoker_value* add(const char* key, const Value& value);

  Value value_;
  std::deque<stoker_value> nodes_;
  std::deque<std::vector<const stoker_value*>> item_lists_;
  const stoker_value* root_;
};

}  // namespace stoker::plugin
