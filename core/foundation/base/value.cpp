#include "foundation/base/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "foundation/base/failure.hpp"

namespace stoker {

Value::Value() = default;
Value::Value(Type type) : type_(type) {}
Value::Value(bool boolean) : type_(Type::boolean), integer_(boolean ? 1 : 0) {}
Value::Value(double real) : type_(Type::real), real_(real) {}
Value::Value(std::string text) : type_(Type::text), text_(std::move(text)) {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::list() { return Value(Type::list); }
Value Value::table() { return Value(Type::table); }

Value Value::table(std::initializer_list<Entry> entries) {
  Value made(Type::table);
  made.entries_ = entries;
  made.index_.update(made.entries_, &Entry::key);
  return made;
}

void Value::expect(Type type) const {
  if (type_ != type) {
    throw failed(fmt::format("expected {}, but found {}", describe(type), describe(type_)));
  }
}

bool Value::boolean() const {
  expect(Type::boolean);
  return integer_ != 0;
}

std::int64_t Value::integer() const {
  expect(Type::integer);
  return integer_;
}

std::uint64_t Value::count() const {
  if (integer() < 0) {
    throw failed(fmt::format("expected a count, but found {}", integer_));
  }
  return static_cast<std::uint64_t>(integer_);
}

double Value::real() const {
  using Limits = std::numeric_limits<double>;
  if (type_ == Type::integer) {
    return static_cast<double>(integer_);
  }
  if (text_ == "NaN") {
    return Limits::quiet_NaN();
  }
  if (text_ == "Infinity" || text_ == "-Infinity") {
    return text_.front() == '-' ? -Limits::infinity() : Limits::infinity();
  }
  expect(Type::real);
  return real_;
}

const std::string& Value::text() const {
  expect(Type::text);
  return text_;
}

std::string Value::text_or(std::string_view fallback) const {
  return type_ == Type::text ? text_ : std::string(fallback);
}

std::uint64_t Value::count_or(std::uint64_t fallback) const {
  return type_ == Type::integer && integer_ >= 0 ? count() : fallback;
}

std::vector<std::string> Value::keys() const {
  std::vector<std::string> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::key);
  return all;
}

std::vector<std::string> Value::texts() const {
  std::vector<std::string> all(items_.size());
  std::ranges::transform(items_, all.begin(), &Value::text);
  return all;
}

const Value& Value::operator[](std::string_view key) const {
  static const Value absent;
  const std::size_t at = index_.find(entries_, &Entry::key, key);
  return at < entries_.size() ? entries_[at].value : absent;
}

bool Value::has(std::string_view key) const {
  return index_.find(entries_, &Entry::key, key) < entries_.size();
}

void Value::push(Value item) {
  type_ = is_null() ? Type::list : type_;
  expect(Type::list);
  items_.push_back(std::move(item));
}

void Value::set(std::string_view key, Value value) { slot(key) = std::move(value); }

Value& Value::slot(std::string_view key) {
  type_ = is_null() ? Type::table : type_;
  expect(Type::table);
  if (const std::size_t at = index_.find(entries_, &Entry::key, key); at < entries_.size()) {
    return entries_[at].value;
  }
  constexpr std::size_t usual_entries = 8;
  entries_.reserve(usual_entries);
  entries_.push_back({std::string(key), Value()});
  index_.update(entries_, &Entry::key);
  return entries_.back().value;
}

bool Value::operator==(const Value& other) const {
  const auto also_in_other = [&](const Entry& entry) {
    return other.has(entry.key) && other[entry.key] == entry.value;
  };
  return type_ == other.type_ && integer_ == other.integer_ && real_ == other.real_ &&
         text_ == other.text_ && items_ == other.items_ &&
         entries_.size() == other.entries_.size() &&
         std::all_of(entries_.begin(), entries_.end(), also_in_other);
}

std::vector<std::string> changed_keys(const Value& before, const Value& now) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : now.entries()) {
    if (before.has(key) && before[key] != value) {
      keys.push_back(key);
    }
  }
  return keys;
}

bool agrees(const Value& before, const Value& now) {
  if (before.is(Value::Type::table) && now.is(Value::Type::table)) {
    return std::ranges::all_of(now.entries(), [&](const Value::Entry& entry) {
      return !before.has(entry.key) || agrees(before[entry.key], entry.value);
    });
  }
  return now.items().empty() ? before == now
                             : std::ranges::equal(before.items(), now.items(), agrees);
}

std::string_view describe(Value::Type type) {
  switch (type) {
    case Value::Type::null: return "nothing";
    case Value::Type::boolean: return "a boolean";
    case Value::Type::integer: return "an integer";
    case Value::Type::real: return "a number";
    case Value::Type::text: return "a string";
    case Value::Type::list: return "a list";
    case Value::Type::table: return "a table";
  }
  broken_invariant("a value has a known type");
}

}  // namespace stoker
