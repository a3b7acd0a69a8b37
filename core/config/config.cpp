#include "config/config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/toml_writer.hpp"

namespace stoker::config {

const Setting* Config::find(std::string_view key) const {
  const auto found = std::find_if(settings_.begin(), settings_.end(),
                                  [&](const Setting& setting) { return setting.key() == key; });
  return found == settings_.end() ? nullptr : &*found;
}

const Value& Config::value(std::string_view key) const {
  static const Value unset;
  const Setting* setting = find(key);
  return setting != nullptr ? setting->value : unset;
}

void Config::set(std::string_view key, Value value) {
  auto* setting = const_cast<Setting*>(find(key));
  invariant(setting != nullptr, "only a declared key is set");
  setting->value = std::move(value);
}

std::string Config::place_of(const std::string& table, const std::string& option) const {
  const Setting* setting = find(table + "." + option);
  setting = setting != nullptr ? setting : find(table + ".plugin");
  return setting != nullptr ? setting->origin.place : table;
}

Value Config::values() const {
  Value root = Value::table();
  for (const Setting& setting : settings_) {
    if (setting.value.is_null()) {
      continue;
    }
    Value* table = &root;
    for (const std::string& key : setting.table) {
      table = &table->slot(key);
    }
    table->set(setting.option.name, setting.value);
  }
  return root;
}

std::string Config::toml() const {
  std::string text;
  KeyPath table;
  for (const Setting& setting : settings_) {
    if (setting.value.is_null()) {
      continue;
    }
    if (setting.table != table) {
      table = setting.table;
      text += fmt::format("\n[{}]\n", toml_key(table));
    }
    const std::string key = toml_key({setting.option.name});
    if (!setting.option.secret) {
      text += fmt::format("{} = {}\n", key, toml_value(setting.option.written(setting.value)));
    } else if (!setting.variable.empty()) {
      text += fmt::format("{} = \"{}\"\n", key, setting.variable);
    } else {
      text += fmt::format("# {} is a secret, and is left out: give it again as an override\n", key);
    }
  }
  return text;
}

Value Config::fixed_values() const {
  Value fixed = Value::table();
  for (const Setting& setting : settings_) {
    if (!setting.option.resumable && !setting.option.secret) {
      fixed.set(setting.key(), toml_value(setting.option.written(setting.value)));
    }
  }
  return fixed;
}

}  // namespace stoker::config
