#include "config/references.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/json.hpp"
#include "base/text.hpp"
#include "config/toml_reader.hpp"

namespace stoker::config {
namespace {

constexpr std::array<std::string_view, 3> clock_names{"clock.total_steps", "clock.total_epochs",
                                                      "clock.steps_per_epoch"};

void collect_keys(const Node& table, const KeyPath& path, std::vector<std::string>& keys) {
  for (const Node& node : table.children) {
    const KeyPath inner = appended(path, node.key);
    if (node.is_table()) {
      collect_keys(node, inner, keys);
    } else {
      keys.push_back(dotted(inner));
    }
  }
}

// Nothing for a list or a table.
std::optional<std::string> as_text(const Node& node) {
  if (node.typed) {
    return node.typed;
  }
  switch (node.type) {
    case Value::Type::text: return node.scalar.text();
    case Value::Type::real: return number_text(node.scalar.real());
    case Value::Type::integer:
    case Value::Type::boolean: return to_json(node.scalar);
    default: return std::nullopt;
  }
}

// A variable's quotes are part of its value, unlike an override's.
Node variable_node(const std::string& text, const Origin& origin) {
  Node node = read_typed(text, origin);
  if (node.type == Value::Type::text) {
    node = Node::of(text, origin);
  }
  node.typed = text;
  return node;
}

}  // namespace

std::optional<Node> References::expand(const Node& node) {
  if (node.type == Value::Type::text) {
    return expand_text(node);
  }
  Node expanded = node;
  bool whole = true;
  for (Node& child : expanded.children) {
    std::optional<Node> inner = expand(child);
    whole = whole && inner;
    child = inner.value_or(child);
  }
  return whole ? std::optional(expanded) : std::nullopt;
}

std::optional<Node> References::expand_text(const Node& node) {
  const std::string& text = node.scalar.text();
  if (is_clock_reference(text)) {
    return node;
  }
  Node result = node;
  std::string built;
  for (std::size_t at = 0; at < text.size();) {
    if (text.compare(at, 3, "$${") == 0) {
      built += "${";
      at += 3;
      continue;
    }
    if (text.compare(at, 2, "${") != 0) {
      built += text[at++];
      continue;
    }
    const std::size_t close = text.find('}', at);
    if (close == std::string::npos) {
      problems_->add(
          node.origin.place,
          fmt::format("{} has a ${{ without its }}; for a plain ${{, write $${{", node.key));
      return std::nullopt;
    }
    const std::string reference = text.substr(at + 2, close - at - 2);
    std::optional<Node> target = look_up(reference, node);
    if (!target) {
      return std::nullopt;
    }
    result.origin.base = at == 0 ? target->origin.base : result.origin.base;
    target->typed = as_text(*target);
    if (at == 0 && close + 1 == text.size()) {
      target->key = result.key;
      target->origin = result.origin;
      return target;
    }
    if (!target->typed) {
      problems_->add(node.origin.place,
                     fmt::format("${{{}}} is {}, which cannot be part of a string", reference,
                                 describe(target->type)));
      return std::nullopt;
    }
    built += *target->typed;
    at = close + 1;
  }
  result.scalar = built;
  result.typed.reset();
  return result;
}

std::optional<Node> References::look_up(const std::string& reference, const Node& from) {
  const std::size_t dash = reference.find(":-");
  const std::string name = reference.substr(0, dash);
  const KeyPath path = read_key(name).value_or(KeyPath{name});
  if (const Node* target = root_->find(path)) {
    if (std::find(open_.begin(), open_.end(), name) != open_.end()) {
      problems_->add(from.origin.place,
                     fmt::format("the references {} -> {} go in a circle; give one of them a value",
                                 join(open_, " -> "), name));
      return std::nullopt;
    }
    for (KeyPath part = path; !part.empty(); part.pop_back()) {
      used_.insert(dotted(part));
    }
    open_.push_back(name);
    std::optional<Node> expanded = expand(*target);
    open_.pop_back();
    return expanded;
  }
  const char* variable = std::getenv(name.c_str());
  if (variable != nullptr && (*variable != '\0' || dash == std::string::npos)) {
    return variable_node(variable,
                         {from.origin.place, std::filesystem::current_path(), from.origin.layer});
  }
  if (dash != std::string::npos) {
    return variable_node(reference.substr(dash + 2), from.origin);
  }
  if (is_clock_reference("${" + name + "}")) {
    problems_->add(from.origin.place, fmt::format("${{{}}} is known only once the data is open, so "
                                                  "it must be a whole value, without a fallback",
                                                  name));
    return std::nullopt;
  }
  std::vector<std::string> keys(clock_names.begin(), clock_names.end());
  collect_keys(*root_, {}, keys);
  const std::optional<std::string> meant = closest(name, keys);
  problems_->add(
      from.origin.place,
      fmt::format("${{{}}} is neither a key of the config nor a variable of the environment; {}",
                  name,
                  meant ? fmt::format("did you mean ${{{}}}?", *meant)
                        : fmt::format("set it, or give a fallback: ${{{}:-VALUE}}", name)));
  return std::nullopt;
}

bool is_clock_reference(std::string_view text) {
  return text.starts_with("${") && text.ends_with('}') &&
         std::ranges::count(clock_names, text.substr(2, text.size() - 3)) > 0;
}

std::string escape_references(std::string_view text) {
  if (is_clock_reference(text)) {
    return std::string(text);
  }
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    escaped += text.substr(at, 2) == "${" ? "$$" : text.substr(at, 1);
  }
  return escaped;
}

}  // namespace stoker::config
