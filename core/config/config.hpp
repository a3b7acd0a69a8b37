// A checked config: every key that it has or could have, with its declaration and origin.
#pragma once

#include <string>
#include <vector>

#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

struct Setting {
  KeyPath table;
  Option option;
  Value value;  // null if unset
  Origin origin;
  std::string variable{};  // for a secret: the "${NAME}" that it was written as, if it was

  std::string key() const { return dotted(appended(table, option.name)); }
};

class Config {
 public:
  void add(Setting setting) { settings_.push_back(std::move(setting)); }

  const std::vector<Setting>& settings() const { return settings_; }
  // Null if its table isn't in the config.
  const Setting* find(std::string_view key) const;
  // Null too if it is unset.
  const Value& value(std::string_view key) const;
  void set(std::string_view key, Value value);

  // Where a key was set; failing that, its table.
  std::string place_of(const std::string& table, const std::string& option) const;

  // As a tree, with secrets; for children.
  Value values() const;
  // Without secrets. Read again, it gives the same config.
  std::string toml() const;
  // The values that a resume may not change, as TOML, by key.
  Value fixed_values() const;

 private:
  std::vector<Setting> settings_;  // grouped by table
};

}  // namespace stoker::config
