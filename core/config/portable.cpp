#include "config/portable.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>

#include "config/redaction.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "config/transform_list.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"

namespace stoker::config {
namespace {

constexpr const char* packed_place = "the original run's config";

// Says whether the value is one reference to a variable, without a fallback.
bool is_reference(const Node& node) {
  const std::string text = node.scalar.text_or("");
  return text.starts_with("${") && text.ends_with('}') &&
         is_plain_name(text.substr(2, text.size() - 3));
}

void replace_value(Node& node, const Value& value) {
  const std::string key = node.key;
  node = read_typed(toml_value(value, false), node.origin);
  node.key = key;
}

// The three values are the forms of the node's checked value. Parts without a secret keep their
// references.
void replace_secrets(Node& node, const Value& plain, const Value& shown, const Value& stored) {
  if (plain == shown) {
    return;
  }
  if (node.type == Value::Type::list && node.children.size() == plain.items().size()) {
    for (std::size_t at = 0; at < node.children.size(); ++at) {
      replace_secrets(node.children[at], plain.items()[at], shown.items()[at], stored.items()[at]);
    }
  } else if (node.is_table() && plain.keys() == shown.keys()) {
    for (Node& child : node.children) {
      replace_secrets(child, plain[child.key], shown[child.key], stored[child.key]);
    }
  } else {
    replace_value(node, stored);
  }
}

class Packer {
 public:
  explicit Packer(const Config& config) : redactor_(config.settings()) {
    for (const Setting& setting : config.settings()) {
      settings_[appended(setting.table, setting.option.name)] = &setting;
      if (!setting.option.secret && setting.credentials().empty()) {
        note_variables(setting);
      }
    }
  }

  void add_children(Node& table, const KeyPath& path) {
    for (Node& child : table.children) {
      add(child, appended(path, child.key));
    }
  }

  Value entries = Value::list();

 private:
  void note_variables(const Setting& setting) {
    for (const auto& [text, insertions] : setting.insertions) {
      for (const auto& [span, name, is_variable] : insertions) {
        const char* value = is_variable ? std::getenv(name.c_str()) : nullptr;
        if (value != nullptr && redactor_.masked(value, name) == Value(value) &&
            !name.starts_with(placeholder_prefix) &&
            std::string_view(value).find_first_of("{}") == std::string::npos) {
          variables_[name] = value;
        }
      }
    }
  }

  // Today's value of a variable becomes its fallback, so that a machine without it runs the same.
  void add_fallbacks(Node& node) const {
    for (Node& child : node.children) {
      add_fallbacks(child);
    }
    std::string text = node.scalar.text_or("");
    for (std::size_t at = 0, end = 0;
         (end = text.find('}', at = text.find("${", at))) != std::string::npos; ++at) {
      const auto found =
          variables_.find(text.substr(at + 2, std::min(text.find(":-", at), end) - at - 2));
      if (found != variables_.end() && (at == 0 || text[at - 1] != '$')) {
        text.replace(at + 2, end - at - 2, found->first + ":-" + found->second);
        node.scalar = text;
        node.typed.reset();
      }
    }
  }

  void add(Node& node, const KeyPath& path) {
    if (is_transform_list(path)) {
      name_transforms(node);
    }
    if (const auto found = settings_.find(path); found != settings_.end()) {
      const Setting& setting = *found->second;
      if (!setting.option.secret && setting.credentials().empty()) {
        replace_secrets(node, setting.value, redactor_.shown(setting), redactor_.stored(setting));
      } else if (!is_reference(node)) {
        replace_value(node, placeholder_for(path));
      }
    }
    if (node.is_table() && !node.children.empty()) {
      add_children(node, path);
      return;
    }
    if (path.front() == "vars" && !is_reference(node) &&
        redactor_.masked(node.value(), node.key) != node.value()) {
      replace_value(node, placeholder_for(path));
    }
    add_fallbacks(node);
    const bool is_typed = node.typed && node.children.empty();
    entries.push(Value::table({{"key", toml_key(path)},
                               {"text", is_typed ? *node.typed : toml_value(node.value(), false)},
                               {"base", node.origin.base.string()},
                               {"layer", node.origin.layer}}));
  }

  static std::string placeholder_for(const KeyPath& path) {
    std::string name = join(path, "_");
    std::ranges::transform(name, name.begin(), [](unsigned char letter) {
      return std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
    });
    return "${" + std::string(placeholder_prefix) + name + "}";
  }

  Redactor redactor_;
  std::map<KeyPath, const Setting*> settings_;
  std::map<std::string, std::string> variables_;  // those that the config uses, except secrets
};

// A table is split into its values, unless an edit of one would replace a reference to all of them.
void add_editable(Value& values, const KeyPath& path, const Value& value, const Node* written,
                  bool is_untyped) {
  if (!value.entries().empty() && (written == nullptr || written->is_table())) {
    for (const auto& [key, item] : value.entries()) {
      add_editable(values, appended(path, key), item,
                   written != nullptr ? written->find(key) : nullptr, is_untyped);
    }
    return;
  }
  const std::map<Value::Type, const char*> types{
      {Value::Type::boolean, "bool"}, {Value::Type::integer, "int"}, {Value::Type::real, "float"}};
  const std::string text = value.text_or("");
  const bool needs_quotes = !value.is(Value::Type::text) || text != trim(text) ||
                            ((is_untyped || text.starts_with('"') || text.starts_with('\'')) &&
                             read_typed(text, {}).value() != value);
  values.set(
      toml_key(path),
      Value::table({{"text", needs_quotes ? toml_value(value, false) : text},
                    {"type", types.contains(value.type()) ? types.at(value.type()) : "str"}}));
}

bool is_auto(const Setting& setting, const Node* written) {
  return written != nullptr ? written->scalar == Value("auto") : setting.option.fallback == "auto";
}

}  // namespace

Value pack_document(Node document, const Config& config) {
  document.remove("sweep");
  if (document.find("name") == nullptr) {
    document.children.push_back(Node::of(config.value("name"), document.origin));
    document.children.back().key = "name";
  }
  Packer packer(config);
  packer.add_children(document, {});
  return Value::table({{"base", document.origin.base.string()}, {"values", packer.entries}});
}

Node unpack_document(const Value& packed) {
  Node document{.key = "", .origin = {packed_place, packed["base"].text()}};
  for (const Value& entry : packed["values"].items()) {
    const Origin origin{packed_place, entry["base"].text(),
                        static_cast<int>(entry["layer"].integer())};
    Node* node = &document;
    KeyPath path;
    for (const std::string& key : read_key(entry["key"].text()).value_or(KeyPath{"?"})) {
      node->was_list = is_transform_list(path);
      node = &node->child(key, origin);
      path.push_back(key);
    }
    *node = read_typed(entry["text"].text(), origin);
    node->key = path.back();
  }
  return document;
}

Value editable_values(const Node& document, const Config& config) {
  const Redactor redactor(config.settings());
  Value values = Value::table();
  if (const Node* vars = document.find("vars"); vars != nullptr && !vars->children.empty()) {
    add_editable(values, {"vars"}, vars->value(), vars, true);
  }
  for (const Setting& setting : config.settings()) {
    const KeyPath path = appended(setting.table, setting.option.name);
    const Node* written = document.find(path);
    if (!setting.value.is_null() && !setting.option.secret && !setting.is_tracker() &&
        setting.key() != "plugin_path") {
      add_editable(
          values, path,
          is_auto(setting, written) ? "auto" : setting.option.written(redactor.shown(setting)),
          written,
          setting.option.type == OptionType::any || setting.option.type == OptionType::code);
    }
  }
  return values;
}

os::Path relocated(const os::Path& path, const os::Path& from, const os::Path& to) {
  // git names the root without symbolic links.
  std::error_code ignored;
  for (const os::Path& form :
       {path.lexically_normal(), std::filesystem::weakly_canonical(path, ignored)}) {
    if (const os::Path inner = form.lexically_relative(from);
        !inner.empty() && *inner.begin() != "..") {
      return inner == "." ? to : to / inner;
    }
  }
  return path;
}

void relocate(Node& document, const os::Path& from, const os::Path& to) {
  // The examples come with the install, which may lie in the repository without being tracked.
  if (!document.origin.base.string().starts_with(os::prefix_path("share"))) {
    document.origin.base = relocated(document.origin.base, from, to);
  }
  // A path may follow an option's name, and a target's file precedes a colon.
  const std::string text = document.scalar.text_or("");
  const std::size_t start = text.starts_with("--") ? text.find('=') + 1 : 0;
  if (const std::string path = text.substr(start, text.find(':', start) - start);
      path.starts_with('/')) {
    const os::Path moved = relocated(path, from, to);
    if (moved != path &&
        (os::exists(moved) || moved.extension() == ".py" || moved.extension() == ".sh")) {
      document.scalar = std::string(text).replace(start, path.size(), moved.string());
      document.typed.reset();
    }
  }
  for (Node& child : document.children) {
    relocate(child, from, to);
  }
}

}  // namespace stoker::config
