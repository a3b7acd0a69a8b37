// Declaring options, and reading their checked values.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <stoker/cpp/error.hpp>
#include <string>
#include <utility>
#include <vector>

namespace stoker {

// Declares an option: Option::integer("count", "Samples in all.").defaults_to("1000").at_least(1).
// Its strings must be static. abi/options.h explains the types and flags.
class Option {
 public:
  static Option boolean(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_BOOLEAN};
  }
  static Option integer(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_INTEGER};
  }
  static Option real(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_REAL};
  }
  static Option text(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_TEXT};
  }
  static Option path(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_PATH};
  }
  static Option duration(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_DURATION};
  }
  static Option size(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_SIZE};
  }
  static Option metric(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_METRIC};
  }
  static Option any(const char* name, const char* help) { return {name, help, STOKER_OPTION_ANY}; }
  static Option code(const char* name, const char* help) {
    return {name, help, STOKER_OPTION_CODE};
  }

  Option& required() { return flag(STOKER_OPTION_IS_REQUIRED); }
  Option& list() { return flag(STOKER_OPTION_IS_LIST); }
  Option& table() { return flag(STOKER_OPTION_IS_TABLE); }
  Option& secret() { return flag(STOKER_OPTION_IS_SECRET); }
  Option& resumable() { return flag(STOKER_OPTION_IS_RESUMABLE); }

  // Write the default as on the command line: TOML, or bare text.
  Option& defaults_to(const char* value) {
    raw_.default_value = value;
    return *this;
  }
  Option& at_least(double minimum) {
    minimum_ = minimum;
    return *this;
  }
  Option& at_most(double maximum) {
    maximum_ = maximum;
    return *this;
  }
  Option& words(std::vector<const char*> accepted) {
    words_ = std::move(accepted);
    words_.push_back(nullptr);
    return *this;
  }

  // The result is valid until this object moves.
  const stoker_option* raw() {
    raw_.minimum = minimum_ ? &*minimum_ : nullptr;
    raw_.maximum = maximum_ ? &*maximum_ : nullptr;
    raw_.words = words_.empty() ? nullptr : words_.data();
    return &raw_;
  }

 private:
  Option(const char* name, const char* help, stoker_option_type type)
      : raw_{sizeof(stoker_option), name, help, type, 0, nullptr, nullptr, nullptr, nullptr} {}

  Option& flag(std::uint32_t bit) {
    raw_.flags |= bit;
    return *this;
  }

  stoker_option raw_;
  std::optional<double> minimum_;
  std::optional<double> maximum_;
  std::vector<const char*> words_;
};

using OptionList = std::vector<Option>;

// A table of values. T is bool, a number, std::string, Options for a nested table, or a std::vector
// of any of these.
class Options {
 public:
  explicit Options(const stoker_value* table) : table_(table) {}

  bool has(const char* name) const { return stoker_value_find(table_, name) != nullptr; }

  template <class T>
  T get(const char* name) const {
    const stoker_value* value = stoker_value_find(table_, name);
    if (value == nullptr) {
      throw Error(STOKER_FAILED, std::string("the plugin read the option '") + name +
                                     "', which has no value; declare it with a default");
    }
    return convert<T>(*value, name);
  }

  template <class T>
  T get(const char* name, T fallback) const {
    return has(name) ? get<T>(name) : std::move(fallback);
  }

  std::vector<std::string> keys() const {
    std::vector<std::string> found;
    for (const stoker_value* item : std::span(table_->items, table_->item_count)) {
      found.emplace_back(item->key);
    }
    return found;
  }

  const stoker_value* raw() const { return table_; }

 private:
  template <class T>
  static T convert(const stoker_value& value, const char* name) {
    const auto expect = [&](stoker_value_type type) {
      if (value.type != type) {
        throw Error(STOKER_FAILED, std::string("the plugin read the option '") + name +
                                       "' as another type than it has");
      }
    };
    if constexpr (std::same_as<T, bool>) {
      expect(STOKER_VALUE_BOOLEAN);
      return value.integer != 0;
    } else if constexpr (std::integral<T>) {
      expect(STOKER_VALUE_INTEGER);
      if (!std::in_range<T>(value.integer)) {
        throw BadInput(std::to_string(value.integer) + " is out of range", name);
      }
      return static_cast<T>(value.integer);
    } else if constexpr (std::floating_point<T>) {
      if (value.type == STOKER_VALUE_INTEGER) {
        return static_cast<T>(value.integer);
      }
      expect(STOKER_VALUE_REAL);
      return static_cast<T>(value.real);
    } else if constexpr (std::same_as<T, std::string>) {
      expect(STOKER_VALUE_TEXT);
      return value.text;
    } else if constexpr (std::same_as<T, Options>) {
      expect(STOKER_VALUE_TABLE);
      return Options(&value);
    } else {
      expect(STOKER_VALUE_LIST);
      T items;
      for (const stoker_value* item : std::span(value.items, value.item_count)) {
        items.push_back(convert<typename T::value_type>(*item, name));
      }
      return items;
    }
  }

  const stoker_value* table_;
};

}  // namespace stoker
