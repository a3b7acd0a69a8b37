#include "config/node.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/text.hpp"

namespace stoker::config {

std::string dotted(const KeyPath& path) { return join(path, "."); }

KeyPath appended(KeyPath path, const std::string& key) {
  path.push_back(key);
  return path;
}

Node Node::of(Value scalar, Origin origin) {
  Node node;
  node.origin = std::move(origin);
  node.type = scalar.type();
  node.scalar = std::move(scalar);
  return node;
}

const Node* Node::find(std::string_view child) const {
  const auto found = std::ranges::find(children, child, &Node::key);
  return is_table() && found != children.end() ? &*found : nullptr;
}

Node* Node::find(std::string_view child) {
  return const_cast<Node*>(std::as_const(*this).find(child));
}

const Node* Node::find(const KeyPath& path) const {
  const Node* node = this;
  for (auto part = path.begin(); node != nullptr && part != path.end(); ++part) {
    node = node->find(*part);
  }
  return node;
}

Node& Node::child(const std::string& name, const Origin& if_new) {
  if (Node* present = find(name)) {
    return *present;
  }
  Node& made = children.emplace_back();
  made.key = name;
  made.origin = if_new;
  return made;
}

void Node::remove(std::string_view child) {
  std::erase_if(children, [&](const Node& node) { return node.key == child; });
}

Value Node::value() const {
  if (type != Value::Type::list && !is_table()) {
    return scalar;
  }
  Value made = is_table() ? Value::table() : Value::list();
  for (const Node& node : children) {
    if (is_table()) {
      made.set(node.key, node.value());
    } else {
      made.push(node.value());
    }
  }
  return made;
}

void Problems::add(std::string_view place, std::string_view text) {
  std::string line = fmt::format("{}: {}", place, text);
  if (std::find(lines_.begin(), lines_.end(), line) == lines_.end()) {
    lines_.push_back(std::move(line));
  }
  constexpr std::size_t most_problems = 100;
  if (lines_.size() == most_problems) {
    throw bad_input(fmt::format("found {} problems, and looked no further:\n  {}", most_problems,
                                join(lines_, "\n  ")));
  }
}

void Problems::throw_if_any() const {
  if (lines_.size() == 1) {
    throw bad_input(lines_.front());
  }
  if (!lines_.empty()) {
    throw bad_input(fmt::format("found {} problems:\n  {}", lines_.size(), join(lines_, "\n  ")));
  }
}

}  // namespace stoker::config
