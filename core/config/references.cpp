#include "config/references.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "config/limits.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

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

// Returns nothing for a list or a table.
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

// Finds the key whose override would replace `reference`.
bool find_holder(const Node& node, const std::string& reference, KeyPath& path) {
  if (node.scalar.text_or("").find(reference) != std::string::npos) {
    return true;
  }
  for (const Node& child : node.children) {
    const bool is_in_key = child.key.find(reference) != std::string::npos;
    KeyPath inner = appended(path, child.key);
    if (is_in_key || find_holder(child, reference, inner)) {
      path = node.is_table() && !is_in_key ? inner : path;
      return true;
    }
  }
  return false;
}

void mark_leaves(Node& node, const std::string& name) {
  if (node.type == Value::Type::text && node.insertions.empty()) {
    node.insertions.push_back({{0, node.scalar.text().size()}, name});
  }
  for (Node& child : node.children) {
    mark_leaves(child, name);
  }
}

void mark_insertion(Node& node, const std::string& name, bool is_variable) {
  if (!node.children.empty() && is_secret(name, "x")) {
    mark_leaves(node, name);
  }
  if (const std::optional<std::string> text = as_text(node)) {
    node.insertions.push_back({{0, text->size()}, name, is_variable});
  }
}

}  // namespace

std::optional<Node> References::expand(Node node) {
  return expand_in_place(node, 0) ? std::optional(std::move(node)) : std::nullopt;
}

void References::count(const Node& node, std::size_t depth) {
  bytes_ += node.key.size() + node.scalar.text_or("").size();
  require_within(limits::expanded_bytes, bytes_, node.origin.place);
  require_within(limits::expanded_values, ++values_, node.origin.place);
  require_within(limits::depth, depth, node.origin.place);
}

bool References::expand_in_place(Node& node, std::size_t depth) {
  count(node, depth);
  // A stored config has a placeholder reference in a table's key if that key held a secret.
  if (node.key.find(fmt::format("${{{}", placeholder_prefix)) != std::string::npos) {
    const std::optional<Node> key = expand_text(Node::of(node.key, node.origin), depth);
    if (!key) {
      return false;
    }
    node.key = as_text(*key).value_or(node.key);
  }
  if (node.type == Value::Type::text) {
    std::optional<Node> expanded = expand_text(node, depth);
    if (expanded) {
      node = std::move(*expanded);
    }
    return expanded.has_value();
  }
  bool whole = true;
  for (Node& child : node.children) {
    whole = expand_in_place(child, depth + 1) && whole;
  }
  return whole;
}

std::optional<Node> References::expand_text(const Node& node, std::size_t depth) {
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
    std::optional<Node> target = look_up(reference, node, depth);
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
    for (Insertion& insertion : target->insertions) {
      insertion.span = {insertion.span.begin + built.size(), insertion.span.end + built.size()};
      result.insertions.push_back(std::move(insertion));
    }
    built += *target->typed;
    at = close + 1;
  }
  result.scalar = built;
  result.typed.reset();
  return result;
}

std::optional<Node> References::look_up(const std::string& reference, const Node& from,
                                        std::size_t depth) {
  require_within(limits::references, ++references_, from.origin.place);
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
    require_within(limits::reference_chain, open_.size(), from.origin.place);
    Node expanded = *target;
    const bool whole = expand_in_place(expanded, depth);
    open_.pop_back();
    mark_insertion(expanded, path.back(), false);
    return whole ? std::optional(std::move(expanded)) : std::nullopt;
  }
  const char* variable = std::getenv(name.c_str());
  const bool is_set = variable != nullptr && (*variable != '\0' || dash == std::string::npos);
  if (is_set || dash != std::string::npos) {
    const std::string text = is_set ? variable : reference.substr(dash + 2);
    Origin origin = from.origin;
    origin.base = is_set ? std::filesystem::current_path() : origin.base;
    count(Node::of(text, origin), depth);
    // A placeholder is parsed like an override, so quotes can make digits a string.
    Node node = name.starts_with(placeholder_prefix) ? read_typed(text, origin)
                                                     : variable_node(text, origin);
    values_ += require_within_limits(node, origin.place).values;
    mark_insertion(node, name, is_set);
    return node;
  }
  if (is_clock_reference("${" + name + "}")) {
    problems_->add(from.origin.place, fmt::format("${{{}}} is known only once the data is open, so "
                                                  "it must be a whole value, without a fallback",
                                                  name));
    return std::nullopt;
  }
  problems_->add(from.origin.place, missing_text(name));
  return std::nullopt;
}

std::string References::missing_text(const std::string& name) {
  // The searches are limited, since each goes through the whole config.
  constexpr std::size_t most_searches = 10;
  const bool searches = ++misses_ <= most_searches;
  if (KeyPath holder; name.starts_with(placeholder_prefix)) {
    const bool is_found = searches && find_holder(*root_, "${" + name + "}", holder);
    return fmt::format(
        "{0} held a secret, which was not stored; give it again, with the override {0}=VALUE, or "
        "by setting the variable {1} to the secret alone",
        is_found ? toml_key(holder) : "KEY", name);
  }
  std::vector<std::string> keys(clock_names.begin(), clock_names.end());
  if (searches) {
    collect_keys(*root_, {}, keys);
  }
  const std::optional<std::string> meant = closest(name, keys);
  return fmt::format("${{{}}} is neither a key of the config nor a variable of the environment; {}",
                     name,
                     meant ? fmt::format("did you mean ${{{}}}?", *meant)
                           : fmt::format("set it, or give a fallback: ${{{}:-VALUE}}", name));
}

bool is_clock_reference(std::string_view text) {
  return text.starts_with("${") && text.ends_with('}') &&
         std::ranges::count(clock_names, text.substr(2, text.size() - 3)) > 0;
}

std::string escape_references(std::string_view text) {
  std::string escaped(text);
  if (!is_clock_reference(text)) {
    replace_all(escaped, "${", "$${");
  }
  return escaped;
}

}  // namespace stoker::config
