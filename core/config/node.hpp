// Nodes hold a config as it was written, with the origin of each value.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/secret_rules.hpp"
#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::config {

using KeyPath = std::vector<std::string>;

// Returns text such as "data.train.plugin".
std::string dotted(const KeyPath& path);
KeyPath appended(KeyPath path, const std::string& key);

struct Origin {
  std::string place;  // "base.toml:12", or "command line"
  os::Path base;      // what a relative path is relative to
  int layer = 0;      // a higher layer overrides a lower one
};

inline constexpr std::string_view command_line = "command line";

// A part of a text that came from a reference.
struct Insertion {
  TextSpan span;
  std::string name;          // of the variable, or the last part of the key
  bool is_variable = false;  // false for a key, and for a variable's fallback
};

struct Node {
  std::string key;
  Origin origin;
  Value::Type type = Value::Type::table;
  Value scalar{};
  std::vector<Node> children{};  // of a table or a list, in the order written
  // This is the raw text of an override, a default or a variable. Whether the text is TOML or a
  // bare string depends on the key's type, which isn't known when the text is read.
  std::optional<std::string> typed{};
  bool was_list = false;  // if true, it replaces a lower layer's table instead of merging
  std::vector<Insertion> insertions{};  // set when references are expanded

  static Node of(Value scalar, Origin origin);

  bool is_table() const { return type == Value::Type::table; }
  const Node* find(std::string_view child) const;
  Node* find(std::string_view child);
  const Node* find(const KeyPath& path) const;

  // Returns the child, and creates it as a table if it is absent.
  Node& child(const std::string& name, const Origin& if_new);
  void remove(std::string_view child);

  Value value() const;
};

// Collects a config's problems, so that the user sees all of them at once.
class Problems {
 public:
  // Throws at the 100th problem.
  void add(std::string_view place, std::string_view text);
  void throw_if_any() const;

 private:
  std::vector<std::string> lines_;
};

}  // namespace stoker::config
