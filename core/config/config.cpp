#include "config/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "config/redaction.hpp"
#include "config/targets.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {

namespace {

// Returns the value as it will be after it has been written to JSON and read again.
Value storable(const Value& value) {
  if (value.is(Value::Type::text)) {
    return escape_invalid_utf8(value.text());
  }
  if (value.is(Value::Type::real) && !std::isfinite(value.real())) {
    return number_text(value.real());
  }
  Value result = value.items().empty() && value.entries().empty() ? value : Value();
  for (const Value& item : value.items()) {
    result.push(storable(item));
  }
  for (const auto& [key, item] : value.entries()) {
    result.set(escape_invalid_utf8(key), storable(item));
  }
  return result;
}

Value comparable(const Setting& setting, const Redactor& redactor) {
  const Value value = redactor.comparable(setting);
  return storable(setting.option.type == OptionType::code ? without_target_folders(value) : value);
}

}  // namespace

std::string Setting::credentials() const {
  const std::string& name = option.name;
  const bool is_address =
      name == "uri" || name == "proxy" || name.ends_with("url") || name.ends_with("server");
  return is_tracker() ? std::string(credentials_in_url(value.text_or(""), is_address)) : "";
}

const Setting* Config::find(std::string_view key) const {
  const auto found = std::ranges::find(settings_, key, &Setting::key);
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
  Redactor redactor(settings_);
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
    const std::string credentials = setting.credentials();
    if (!setting.option.secret && credentials.empty()) {
      text += fmt::format("{} = {}\n", key, toml_value(redactor.stored(setting), false));
    } else if (!setting.variable.empty()) {
      text += fmt::format("{} = \"{}\"\n", key, setting.variable);
    } else if (!setting.option.secret) {
      std::string url = setting.value.text();
      url.erase(url.find(credentials + "@"), credentials.size() + 1);
      const Setting rest{setting.table, setting.option, url, setting.origin};
      text += fmt::format("{} = {}  # without its user and password\n", key,
                          toml_value(redactor.stored(rest), false));
    } else {
      text += fmt::format("# {} is a secret, and is left out: give it again as an override\n", key);
    }
  }
  return text;
}

Value Config::shown_values() const {
  const Redactor redactor(settings_);
  Value shown = Value::table();
  for (const Setting& setting : settings_) {
    if (!setting.value.is_null() && !setting.option.secret && !setting.is_tracker() &&
        setting.key() != "plugin_path") {
      shown.set(setting.key(), storable(redactor.shown(setting)));
    }
  }
  return shown;
}

void Config::add_secrets_to(Secrets& secrets) const {
  for (const Redactor redactor(settings_); const auto& [name, secret] : redactor.secrets()) {
    secrets.add(secret);
  }
  for (const Setting& setting : settings_) {
    const std::string credentials = setting.credentials();
    secrets.add(credentials.substr(credentials.find(':') + 1));
  }
}

void Config::mask_labels() {
  const Redactor redactor(settings_);
  for (Setting& setting : settings_) {
    if (setting.key() == "name" || setting.key() == "group") {
      setting.value = redactor.comparable(setting);
    }
  }
}

Value Config::fixed_values() const {
  const Redactor redactor(settings_);
  Value fixed = Value::table();
  for (const Setting& setting : settings_) {
    if (!setting.option.resumable && !setting.option.secret && !setting.is_tracker()) {
      fixed.set(setting.key(), comparable(setting, redactor));
    }
    // No key holds the names and order of a set's transforms, so they are added as a list.
    if (setting.table.size() == 2 && setting.table.front() == "data" &&
        setting.option.name == "plugin") {
      const KeyPath list = appended(setting.table, "transforms");
      Value names = Value::list();
      for (const Setting& other : settings_) {
        if (other.option.name == "plugin" && other.table == appended(list, other.table.back())) {
          names.push(other.table.back());
        }
      }
      fixed.set(dotted(list), storable(names));
    }
  }
  return fixed;
}

Value Config::values_by_table() const {
  const Redactor redactor(settings_);
  Value tables = Value::table();
  for (const Setting& setting : settings_) {
    if (!setting.option.secret && !setting.is_tracker() &&
        setting.option.type != OptionType::path) {
      tables.slot(dotted(setting.table)).set(setting.option.name, comparable(setting, redactor));
    }
  }
  return tables;
}

}  // namespace stoker::config
