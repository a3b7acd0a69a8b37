// A checked config: every key that it has or could have, with its declaration and origin.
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
  std::string variable{};  // the "${NAME}" that it was written as, if it was
  // What references have put into its texts, by expanded text.
  std::map<std::string, std::vector<Insertion>> insertions{};

  // The user and password in a tracker's URL, which count as a secret; else "".
  std::string credentials() const;
  bool is_tracker() const { return !table.empty() && table.front() == "trackers"; }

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
  // It has references in place of secrets. Read again with them, it gives the same config.
  std::string toml() const;
  // What trackers show as the run's hyperparameters, by dotted key.
  Value shown_values() const;
  void add_secrets_to(Secrets& secrets) const;
  // The run's name and group are shown everywhere, and no code needs a secret in them.
  void mask_labels();
  // The values that a resume may not change, by key; null where unset.
  Value fixed_values() const;
  // Likewise, but all that moving the project leaves alone, by table and option.
  Value values_by_table() const;

 private:
  std::vector<Setting> settings_;  // grouped by table
};

}  // namespace stoker::config
