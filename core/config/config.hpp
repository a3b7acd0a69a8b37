// A checked config has a Setting for every declared key, whether or not the key is set.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/node.hpp"
#include "config/option.hpp"
#include "foundation/base/secrets.hpp"

namespace stoker::config {

struct Setting {
  KeyPath table;
  Option option;
  Value value;  // null if unset
  Origin origin;
  std::string variable{};  // "${NAME}", if the whole value was written as that reference
  // Maps each expanded string in the value to the parts that came from references.
  std::map<std::string, std::vector<Insertion>> insertions{};

  // Returns the user and password in a tracker's URL, which count as a secret, or else "".
  std::string credentials() const;
  bool is_tracker() const { return !table.empty() && table.front() == "trackers"; }

  std::string key() const { return dotted(appended(table, option.name)); }
};

class Config {
 public:
  void add(Setting setting) { settings_.push_back(std::move(setting)); }

  const std::vector<Setting>& settings() const { return settings_; }
  // Returns null if the key's table isn't in the config.
  const Setting* find(std::string_view key) const;
  // Returns null if the key is unset, or its table isn't in the config.
  const Value& value(std::string_view key) const;
  void set(std::string_view key, Value value);

  // Returns where a key was set, or else where its table was.
  std::string place_of(const std::string& table, const std::string& option) const;

  // Returns all values as a tree, including secrets, for child processes.
  Value values() const;
  // Writes references in place of secrets. Given the secrets, the text loads as the same config.
  std::string toml() const;
  // Returns the hyperparameters that trackers show, by dotted key.
  Value shown_values() const;
  void add_secrets_to(Secrets& secrets) const;
  // Masks secrets in the run's name and group, which are shown everywhere and never need a secret.
  void mask_labels();
  // Returns the values that a resume may not change, by key. Unset values are null.
  Value fixed_values() const;
  // Returns all values except secrets, paths and trackers' options, by table and then by option.
  Value values_by_table() const;

 private:
  std::vector<Setting> settings_;  // grouped by table
};

}  // namespace stoker::config
