#include "config/transform_list.hpp"

#include <fmt/core.h>

#include <map>

#include "foundation/base/text.hpp"

namespace stoker::config {

bool is_transform_list(const KeyPath& path) {
  return path.size() == 3 && path.front() == "data" && path.back() == "transforms";
}

void name_transforms(Node& list) {
  if (list.type != Value::Type::list) {
    return;
  }
  list.type = Value::Type::table;
  list.typed.reset();
  list.was_list = true;
  std::map<std::string, int> uses;
  for (Node& item : list.children) {
    if (item.type == Value::Type::text) {
      const Node name = std::exchange(item, Node());
      item.origin = name.origin;
      item.children.emplace_back(name).key = "plugin";
    }
    const Node* plugin = item.find("plugin");
    std::string name = plugin != nullptr ? plugin->scalar.text_or("") : "";
    name = is_plain_name(name) ? name : "item";
    item.key = ++uses[name] == 1 ? name : fmt::format("{}_{}", name, uses[name]);
    if (item.is_table() && plugin == nullptr) {
      item.children.emplace_back(Node::of("", item.origin)).key = "plugin";
    }
  }
}

}  // namespace stoker::config
