#include "config/resolve.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/check_value.hpp"
#include "config/limits.hpp"
#include "config/references.hpp"
#include "config/rules.hpp"
#include "config/toml_reader.hpp"
#include "config/unknown_keys.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

Node& node_at(Node& root, const KeyPath& path) {
  return *const_cast<Node*>(std::as_const(root).find(path));
}

void add_python_table(Outline& outline, Node& root) {
  const KeyPath path{"python"};
  if (root.find(path) == nullptr) {
    outline.tables.push_back({path, section_at(path)});
  }
  if (Node& table = root.child("python", root.origin);
      table.is_table() && table.find("path") == nullptr) {
    table.children.push_back(Node::of(".", root.origin));
    table.children.back().key = "path";
  }
}

void add_plugin_options(Outline& outline, Node& root, const DescribePlugins& describe,
                        Problems& problems) {
  std::vector<PluginInfo> plugins;
  for (const Table& table : outline.tables) {
    if (!table.plugin.empty()) {
      plugins.push_back({table.section.plugin_kind, table.plugin});
    }
  }
  describe(plugins, outline.plugin_path);

  auto next = plugins.begin();
  for (Table& table : outline.tables) {
    table.complete = table.section.plugin_kind.empty();
    const Node* named = root.find(appended(table.path, "plugin"));
    if (named == nullptr && find_option(table.section.options, "split_from") != nullptr &&
        root.find(appended(table.path, "split_from")) != nullptr) {
      table.section.options.front().required = false;
      table.complete = true;
    }
    if (table.plugin.empty()) {
      if (!table.complete && named != nullptr && named->scalar == Value("")) {
        problems.add(named->origin.place,
                     fmt::format("{}.plugin is empty; `stoker plugins` lists the names",
                                 dotted(table.path)));
      }
      continue;
    }
    const PluginInfo& plugin = *next++;
    table.complete = plugin.error.empty();
    if (!table.complete) {
      problems.add(named->origin.place, plugin.error);
    }
    table.section.options.insert(table.section.options.end(), plugin.options.begin(),
                                 plugin.options.end());
  }
  if (std::ranges::any_of(plugins, &PluginInfo::needs_python)) {
    add_python_table(outline, root);
  }
}

// Adds defaults and settles types. This runs before references are expanded, so that they see both.
void fill_in(Node& table, const Options& options) {
  for (const Option& option : options) {
    if (table.find(option.name) == nullptr && option.fallback) {
      table.children.push_back(
          read_typed(*option.fallback, {table.origin.place, std::filesystem::current_path(), 0}));
      table.children.back().key = option.name;
    }
    if (Node* node = table.find(option.name)) {
      settle(*node, option);
    }
  }
}

// Returns "${NAME}" if the value is exactly one reference to an environment variable, or else "".
std::string variable_of(const Node& node, const Node& root) {
  const std::string text = node.scalar.text_or("");
  const std::string name =
      text.starts_with("${") && text.ends_with('}') ? text.substr(2, text.size() - 3) : "";
  return is_plain_name(name) && root.find(name) == nullptr ? text : "";
}

// An override with a misspelt table makes a new table, which then lacks its plugin.
std::string missing_text(const Node& root, const Setting& setting) {
  std::vector<std::string> siblings;
  if (setting.option.name == "plugin" && setting.table.size() == 2) {
    for (const Node& node : root.find(setting.table.front())->children) {
      if (node.find("plugin") != nullptr) {
        siblings.push_back(node.key);
      }
    }
  }
  if (const auto meant = closest(setting.table.empty() ? "" : setting.table.back(), siblings)) {
    return fmt::format("[{}] names no plugin; did you mean {}.{}?", dotted(setting.table),
                       setting.table.front(), *meant);
  }
  return fmt::format("{} is missing; set it to {}. {}", setting.key(), setting.option.description(),
                     setting.option.help);
}

void collect_insertions(const Node& node, Setting& setting) {
  if (!node.insertions.empty()) {
    setting.insertions[node.typed.value_or(node.scalar.text_or(""))] = node.insertions;
  }
  for (const Node& child : node.children) {
    collect_insertions(child, setting);
  }
}

Setting check_setting(const Node& root, const KeyPath& path, const Option& option,
                      References& references, Problems& problems) {
  const Node& table = *root.find(path);
  Setting setting{path, option, Value(), table.origin};
  if (const Node* node = table.find(option.name)) {
    setting.origin = node->origin;
    setting.variable = variable_of(*node, root);
    if (const std::optional<Node> expanded = references.expand(*node)) {
      setting.value = check_value(*expanded, option, setting.key(), problems).value_or(Value());
      collect_insertions(*expanded, setting);
    }
  } else if (option.required) {
    problems.add(table.origin.place, missing_text(root, setting));
  }
  return setting;
}

void check_variables(const Node& root, const References& references,
                     const References& secret_references, Problems& problems) {
  const Node* vars = root.find("vars");
  if (vars != nullptr && !vars->is_table()) {
    problems.add(vars->origin.place, "vars must be a table; write its keys under [vars]");
  } else if (vars != nullptr) {
    for (const Node& node : vars->children) {
      if (node.origin.place == command_line && !references.was_used({"vars", node.key}) &&
          !secret_references.was_used({"vars", node.key})) {
        problems.add(command_line, fmt::format("vars.{0} changes nothing, since no value refers to "
                                               "${{vars.{0}}}; check its spelling",
                                               node.key));
      }
    }
  }
}

}  // namespace

Config resolve(Node document, Purpose purpose, const DescribePlugins& describe) {
  Problems problems;
  References references(document, problems);
  Outline found = outline(document, purpose, references, problems);
  add_plugin_options(found, document, describe, problems);
  report_unknown_keys(document, found.tables, problems);
  for (const Table& table : found.tables) {
    fill_in(node_at(document, table.path), table.section.options);
  }

  Config config;
  References secret_references(document, problems);
  for (const Table& table : found.tables) {
    for (const Option& option : table.section.options) {
      config.add(check_setting(document, table.path, option,
                               option.secret ? secret_references : references, problems));
    }
  }
  for (const Setting& setting : config.settings()) {
    if (setting.option.secret &&
        references.was_used(appended(setting.table, setting.option.name))) {
      problems.add(
          setting.origin.place,
          fmt::format(
              "{0} is a secret, but a value that is stored and shown refers to it; remove ${{{0}}}",
              setting.key()));
    }
  }
  if (purpose == Purpose::training) {
    check_variables(document, references, secret_references, problems);
  }
  apply_rules(config, document, purpose, problems);
  problems.throw_if_any();
  config.mask_labels();
  // A resume must be able to read the stored config.
  require_toml_within_limits(config.toml(), document.origin.place + ", once it is resolved");
  return config;
}

}  // namespace stoker::config
