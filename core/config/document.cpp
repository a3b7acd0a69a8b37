#include "config/document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "config/core_options.hpp"
#include "config/examples.hpp"
#include "config/file_paths.hpp"
#include "config/limits.hpp"
#include "config/redaction.hpp"
#include "config/references.hpp"
#include "config/targets.hpp"
#include "config/toml_reader.hpp"
#include "config/transform_list.hpp"

namespace stoker::config {
namespace {

// Overrides are merged under this dummy key, where only transform lists get special treatment.
constexpr std::string_view among_overrides = "\n";

bool changes(const Node& lower, const Node& upper, std::string_view key) {
  const Node* before = lower.find(key);
  const Node* after = upper.find(key);
  return before != nullptr && after != nullptr && before->scalar != after->scalar;
}

// One plugin's options don't apply to another plugin.
void drop_options_if_plugin_changes(Node& lower, const Node& upper, const KeyPath& path) {
  if (upper.find("plugin") == nullptr && upper.find("split_from") == nullptr) {
    return;
  }
  const Section section = section_at(path);
  const auto takes_over = [&](const char* key, const char* other) {
    return section.plugin_kind == "dataset" && upper.find(key) != nullptr &&
           lower.find(other) != nullptr;
  };
  if (takes_over("plugin", "split_from")) {
    lower.remove("split_from");
    lower.remove("split_size");
  }
  if (takes_over("split_from", "plugin")) {
    lower.remove("plugin");
  } else if (section.plugin_kind.empty() || !changes(lower, upper, "plugin")) {
    return;
  }
  std::erase_if(lower.children, [&](const Node& node) {
    return find_option(section.options, node.key) == nullptr &&
           std::ranges::count(section.tables, node.key) == 0;
  });
}

// An inherited mode may be wrong for a new metric, as "min" is for an accuracy.
void drop_mode_if_metric_changes(Node& lower, const Node& upper, const KeyPath& path) {
  if ((path == KeyPath{"checkpoint", "best"} || path == KeyPath{"sweep"}) &&
      changes(lower, upper, "metric")) {
    lower.remove("mode");
  }
}

// One target's arguments don't apply to another, as Adam's don't to SGD.
void drop_arguments_if_target_changes(Node& lower, const Node& upper) {
  if (changes(lower, upper, "target") &&
      name_different_things(lower.find("target")->scalar, upper.find("target")->scalar)) {
    lower.remove("args");
  }
}

void merge(Node& lower, Node upper, const KeyPath& path) {
  drop_arguments_if_target_changes(lower, upper);
  drop_mode_if_metric_changes(lower, upper, path);
  drop_options_if_plugin_changes(lower, upper, path);
  std::unordered_map<std::string, std::size_t> positions;
  for (const Node& node : lower.children) {
    positions.emplace(node.key, positions.size());
  }
  std::set<std::string> removed;
  for (Node& node : upper.children) {
    const KeyPath inner = appended(path, node.key);
    const auto position = positions.find(node.key);
    Node* present = position != positions.end() ? &lower.children[position->second] : nullptr;
    if (present != nullptr &&
        is_transform_list(
            {inner.begin() + (inner.front() == among_overrides ? 1 : 0), inner.end()})) {
      name_transforms(*present);
    }
    if (present == nullptr) {
      lower.children.push_back(std::move(node));
    } else if (present->is_table() && node.is_table() && !node.was_list) {
      merge(*present, std::move(node), inner);
    } else if (present->is_table() && node.scalar == Value(false) &&
               (lower.was_list || section_at(inner).removable)) {
      removed.insert(node.key);
    } else {
      *present = std::move(node);
    }
  }
  std::erase_if(lower.children, [&](const Node& node) { return removed.contains(node.key); });
}

template <class Visit>
void for_each_layer(Node& node, const Visit& visit) {
  visit(node.origin.layer);
  for (Node& child : node.children) {
    for_each_layer(child, visit);
  }
}

void set_layer(Node& node, int layer) {
  for_each_layer(node, [&](int& each) { each = layer; });
}

class DocumentLoader {
 public:
  // A file that is extended twice becomes the top layer again, but is read and merged only once.
  Node load(const os::Path& file) {
    require_within(limits::layers, ++loads_, file.string());
    // A symlink to a file isn't resolved, since the file's paths are relative to the link's folder.
    std::error_code ignored;
    const os::Path folder = std::filesystem::absolute(file).parent_path();
    const os::Path name = std::filesystem::weakly_canonical(folder, ignored) / file.filename();
    auto known = loaded_.find(name);
    if (known == loaded_.end()) {
      known = loaded_.emplace(name, read_with_parents(file)).first;
    }
    const Extent extent = require_within_limits(known->second, file.string());
    merged_values_ += extent.values;
    merged_bytes_ += extent.bytes;
    require_within(limits::merged_values, merged_values_, file.string());
    require_within(limits::merged_bytes, merged_bytes_, file.string());
    return on_top(known->second);
  }

  int next_layer() { return ++layers_; }

 private:
  Node read_with_parents(const os::Path& file) {
    std::error_code ignored;
    open_files_.push_back(std::filesystem::weakly_canonical(file, ignored));
    Node own = read_toml_file(file, 0);
    const Extent extent = require_within_limits(own, file.string());
    read_values_ += extent.values;
    read_bytes_ += extent.bytes;
    require_within(limits::values, read_values_, file.string());
    require_within(limits::bytes, read_bytes_, file.string());
    Node merged;
    for (const Node& parent : parents_of(own)) {
      merge(merged, load(locate(parent)), {});
    }
    own.remove("extends");
    set_layer(own, ++layers_);
    merged.origin = own.origin;
    merge(merged, std::move(own), {});
    open_files_.pop_back();
    return merged;
  }

  // Renumbers the tree's layers, in the same order, above all layers that have been loaded so far.
  Node on_top(Node tree) {
    std::map<int, int> numbers;
    for_each_layer(tree, [&](int layer) { numbers[layer] = 0; });
    for (auto& [old, number] : numbers) {
      number = ++layers_;
    }
    for_each_layer(tree, [&](int& layer) { layer = numbers[layer]; });
    return tree;
  }

  static std::vector<Node> parents_of(const Node& own) {
    const Node* written = own.find("extends");
    if (written == nullptr) {
      return {};
    }
    Problems problems;
    std::optional<Node> extends = References(own, problems).expand(*written);
    problems.throw_if_any();
    return extends->type == Value::Type::list ? extends->children : std::vector{*extends};
  }

  os::Path locate(const Node& parent) const {
    if (parent.type != Value::Type::text) {
      throw bad_input(
          fmt::format("{}: extends must be a file's name, or a list of them", parent.origin.place));
    }
    if (parent.scalar.text().starts_with(example_prefix)) {
      return example_path(parent.scalar.text());
    }
    os::Path file = resolve_path(parent.scalar.text(), parent.origin.base);
    if (!os::exists(file)) {
      throw bad_input(
          fmt::format("{}: extends names {}, which does not exist; the path is relative to the "
                      "file that holds it",
                      parent.origin.place, file.string()));
    }
    std::error_code ignored;
    if (std::count(open_files_.begin(), open_files_.end(),
                   std::filesystem::weakly_canonical(file, ignored)) > 0) {
      throw bad_input(fmt::format("{}: extending {} goes in a circle; remove one `extends`",
                                  parent.origin.place, file.string()));
    }
    return file;
  }

  std::vector<os::Path> open_files_;
  std::map<os::Path, Node> loaded_;
  int layers_ = 0;
  std::size_t loads_ = 0;
  std::size_t read_values_ = 0;
  std::size_t read_bytes_ = 0;
  std::size_t merged_values_ = 0;
  std::size_t merged_bytes_ = 0;
};

Node tree_of(const KeyPath& path, Node value) {
  Node tree;
  Node* node = &tree;
  for (const std::string& key : path) {
    node = &node->child(key, value.origin);
  }
  *node = std::move(value);
  node->key = path.back();
  return tree;
}

std::optional<Node> read_override(const std::string& text, const Origin& origin,
                                  Problems& problems) {
  const std::size_t equals = text.find('=');
  const std::optional<KeyPath> path =
      equals == std::string::npos ? std::nullopt : read_key(text.substr(0, equals));
  if (!path) {
    problems.add(
        origin.place,
        fmt::format("'{}' is not an override; write KEY=VALUE without spaces, as model.lr=0.01",
                    masked(text.substr(0, equals)).text()));
    return std::nullopt;
  }
  if (path->front() == "extends") {
    problems.add(origin.place, "extends cannot be overridden; write it in a file");
    return std::nullopt;
  }
  return tree_of(*path, read_typed(text.substr(equals + 1), origin));
}

}  // namespace

Node load_document(const os::Path& file, const std::vector<std::string>& overrides) {
  DocumentLoader loader;
  const bool is_example = file.string().starts_with(example_prefix) && !os::exists(file);
  Node root = loader.load(is_example ? example_path(file) : file);

  apply_overrides(root, overrides, loader.next_layer());
  return root;
}

void apply_overrides(Node& root, const std::vector<std::string>& overrides, int layer_number) {
  require_overrides_within_limits(overrides);
  const Origin origin{std::string(command_line), std::filesystem::current_path(), layer_number};
  Problems problems;
  Node layer;
  for (const std::string& text : overrides) {
    if (auto tree = read_override(text, origin, problems)) {
      merge(layer, std::move(*tree), {std::string(among_overrides)});
    }
  }
  problems.throw_if_any();
  merge(root, std::move(layer), {});
  require_within_limits(root, origin.place);
}

void overlay(Node& root, const std::vector<std::pair<KeyPath, Node>>& values) {
  Node layer;
  for (const auto& [path, value] : values) {
    merge(layer, tree_of(path, value), {std::string(among_overrides)});
  }
  set_layer(layer, std::numeric_limits<int>::max());
  merge(root, std::move(layer), {});
  require_within_limits(root, root.origin.place);
}

}  // namespace stoker::config
