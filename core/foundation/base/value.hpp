#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/name_index.hpp"

namespace stoker {

// A tree of plain data: config values, messages, records. It stands between the core and the JSON
// and TOML libraries, whose headers cost seconds in every file that includes them.
class Value {
 public:
  enum class Type : std::uint8_t { null, boolean, integer, real, text, list, table };
  struct Entry;
  // Deeper nesting than this can only come from a damaged file.
  static constexpr int deepest_nesting = 200;

  Value();
  Value(bool boolean);
  template <std::integral T>
  Value(T integer) : Value(Type::integer) {
    integer_ = static_cast<std::int64_t>(integer);
  }
  Value(double real);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);

  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value list();
  static Value table();
  static Value table(std::initializer_list<Entry> entries);

  template <class Range>
  static Value list_of(const Range& range) {
    Value made = list();
    for (const auto& item : range) {
      made.push(Value(item));
    }
    return made;
  }

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_null() const { return type_ == Type::null; }

  // These throw a Failure on any other type, since values come from files and other processes.
  bool boolean() const;
  std::int64_t integer() const;
  std::uint64_t count() const;  // an integer that isn't negative
  double real() const;          // also accepts integers, "NaN", "Infinity" and "-Infinity"
  const std::string& text() const;

  std::string text_or(std::string_view fallback) const;
  std::uint64_t count_or(std::uint64_t fallback) const;

  // These are empty if the value has another type.
  const std::vector<Value>& items() const { return items_; }
  const std::vector<Entry>& entries() const { return entries_; }
  std::vector<std::string> keys() const;
  std::vector<std::string> texts() const;  // of a list's items; throws if one is no text

  // Returns null if the key is absent.
  const Value& operator[](std::string_view key) const;
  bool has(std::string_view key) const;

  // These turn a null value into a list or a table. Tables keep the order of insertion.
  void push(Value item);
  void set(std::string_view key, Value value);
  Value& slot(std::string_view key);  // inserts null if the key is absent

  bool operator==(const Value& other) const;

 private:
  explicit Value(Type type);
  void expect(Type type) const;

  Type type_ = Type::null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Value> items_;
  std::vector<Entry> entries_;
  NameIndex<Entry> index_;
};

struct Value::Entry {
  std::string key;
  Value value;
};

// Returns the keys that both tables have, with different values. A key that only one table has is
// ignored, since releases add and drop keys.
std::vector<std::string> changed_keys(const Value& before, const Value& now);

// Compares two values, ignoring keys that only one side has, at any depth. Use it only for Stoker's
// own tables, since every key counts in a user's table.
bool agrees(const Value& before, const Value& now);

// Returns text such as "a string" or "a table".
std::string_view describe(Value::Type type);

}  // namespace stoker
