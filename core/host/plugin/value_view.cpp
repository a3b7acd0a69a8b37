#include "host/plugin/value_view.hpp"

#include "foundation/base/failure.hpp"

namespace stoker::plugin {

const stoker_value* ValueView::add(const char* key, const Value& value) {
  std::vector<const stoker_value*>& items = item_lists_.emplace_back();
  for (const Value& item : value.items()) {
    items.push_back(add("", item));
  }
  for (const Value::Entry& entry : value.entries()) {
    items.push_back(add(entry.key.c_str(), entry.value));
  }
  stoker_value node{sizeof(stoker_value), key, 0, 0, 0, "", items.size(), items.data()};
  switch (value.type()) {
    case Value::Type::null: broken_invariant("an unset option is left out");
    case Value::Type::boolean:
      node.type = STOKER_VALUE_BOOLEAN;
      node.integer = value.boolean() ? 1 : 0;
      break;
    case Value::Type::integer:
      node.type = STOKER_VALUE_INTEGER;
      node.integer = value.integer();
      break;
    case Value::Type::real:
      node.type = STOKER_VALUE_REAL;
      node.real = value.real();
      break;
    case Value::Type::text:
      node.type = STOKER_VALUE_TEXT;
      node.text = value.text().c_str();
      break;
    case Value::Type::list: node.type = STOKER_VALUE_LIST; break;
    case Value::Type::table: node.type = STOKER_VALUE_TABLE; break;
  }
  return &nodes_.emplace_back(node);
}

}  // namespace stoker::plugin
