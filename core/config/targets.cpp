#include "config/targets.hpp"

#include <algorithm>

#include "config/file_paths.hpp"

namespace stoker::config {
namespace {

// Returns the length of a target's file path, or 0 if the target names no file.
std::size_t file_length(const std::string& target) {
  constexpr std::string_view ending = ".py:";
  const std::size_t found = target.rfind(ending);
  return found == std::string::npos ? 0 : found + ending.size() - 1;
}

// The colon tells code from an ordinary argument that happens to be called `target`.
bool names_code(const Value& value) { return value.text_or("").find(':') != std::string::npos; }

// `wrap` is the list of block classes in model.fsdp.
bool holds_targets(const std::string& key) { return key == "target" || key == "wrap"; }

Value resolved_below(const Node& node, bool is_target) {
  if (const std::string text = node.scalar.text_or(""); is_target && file_length(text) > 0) {
    return resolve_path(text.substr(0, file_length(text)), node.origin.base).string() +
           text.substr(file_length(text));
  }
  if (node.children.empty()) {
    return node.value();
  }
  Value value;
  for (const Node& child : node.children) {
    node.is_table() ? value.set(child.key, resolved_below(child, holds_targets(child.key)))
                    : value.push(resolved_below(child, node.key == "wrap"));
  }
  return value;
}

}  // namespace

Value with_resolved_targets(const Node& node) { return resolved_below(node, true); }

Value without_target_folders(const Value& value, bool is_target) {
  if (const std::string text = value.text_or(""); is_target && file_length(text) > 0) {
    return text.substr(text.rfind('/', file_length(text)) + 1);
  }
  Value result = value.items().empty() ? value : Value();
  for (const Value& item : value.items()) {
    result.push(without_target_folders(item, false));
  }
  for (const auto& [key, item] : value.entries()) {
    result.set(key, without_target_folders(item, key == "target"));
  }
  return result;
}

bool name_different_things(const Value& target, const Value& other) {
  const auto name_in = [](const Value& value) {
    const std::string text = value.text_or("");
    return text.substr(text.rfind(':') + 1);
  };
  return name_in(target) != name_in(other);
}

std::vector<std::string> targets_in(const Value& value, bool is_target) {
  std::vector<std::string> targets;
  if (is_target && names_code(value)) {
    targets.push_back(value.text());
  }
  for (const Value& item : value.items()) {
    std::ranges::move(targets_in(item, false), std::back_inserter(targets));
  }
  for (const auto& [key, item] : value.entries()) {
    std::ranges::move(targets_in(item, key == "target"), std::back_inserter(targets));
  }
  return targets;
}

bool reorders_a_dict(const Value& before, const Value& now, bool are_arguments) {
  const bool is_call = !are_arguments && names_code(now["target"]);
  if (!is_call && !are_arguments &&
      !std::ranges::equal(before.entries(), now.entries(), {}, &Value::Entry::key,
                          &Value::Entry::key)) {
    return true;
  }
  const auto keeps_order = [](const Value& old_item, const Value& item) {
    return !reorders_a_dict(old_item, item, false);
  };
  return !std::ranges::equal(before.items(), now.items(), keeps_order) ||
         std::ranges::any_of(now.entries(), [&](const Value::Entry& entry) {
           return reorders_a_dict(before[entry.key], entry.value, is_call && entry.key == "args");
         });
}

}  // namespace stoker::config
