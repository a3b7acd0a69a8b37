// A checked config: every key that it has or could have, with its declaration and origin.
#pragma once

#include <string>
#include <vector>

#include "base/secrets.hpp"
#include "config/node.hpp"
#include "config/option.hpp"

namespace stoker::config {

struct Setting {
  KeyPath table;
  Option option;
  Value value;  // null if unset
  Origin origin;
  std::string variable{};  // the "${NAME}" that it was written as, if it was

  // The user and password in a tracker's URL, which count as a secret; else "".
  std::string credentials() const;
  bool is_tracker() const { return !table.empty() && table.front() == "trackers"; }

  std::string key() const { return dotted(appended(table, option.name)); }
};

class Config {
 public:
  void add(Setting setting) { settings_.push_back(std::move(setting)); }

  // Wherever its value would be stored or shown, a reference to it is.
  void add_secret_variable(SecretVariable variable) {
    secret_variables_.push_back(std::move(variable));
  }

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
  // What trackers show as the run's hyperparameters, by dotted key.
  Value shown_values() const;
  void add_secrets_to(Secrets& secrets) const;
  // The values that a resume may not change, by key; null where unset.
  Value fixed_values() const;
  // Likewise, but all that moving the project leaves alone, by table and option.
  Value values_by_table() const;

 private:
  std::string without_secret_variables(std::string text) const;
  // As it will be when it has been written to JSON and read again.
  Value storable(const Value& value) const;
  Value comparable(const Setting& setting) const;

  std::vector<SecretVariable> secret_variables_;
  std::vector<Setting> settings_;  // grouped by table
};

}  // namespace stoker::config
