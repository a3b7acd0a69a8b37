// Each step's record passes through here, and a library's own tree in between would cost more than
// the rest of the step. A value is its type's byte, and then a number, or a count and the contents.
#include "base/packing.hpp"

#include <cstring>

namespace stoker {
namespace {

using Count = std::uint64_t;

template <class Number>
void put_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void put_text(std::string& bytes, std::string_view text) {
  put_number<Count>(bytes, text.size());
  bytes += text;
}

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : left_(bytes) {}

  bool was_whole() const { return !is_garbled_ && left_.empty(); }

  Value value(int depth) {
    is_garbled_ = is_garbled_ || depth > Value::deepest_nesting;
    switch (static_cast<Value::Type>(number<std::uint8_t>())) {
      case Value::Type::null: return {};
      case Value::Type::boolean: return number<std::uint8_t>() != 0;
      case Value::Type::integer: return number<std::int64_t>();
      case Value::Type::real: return number<double>();
      case Value::Type::text: return take(number<Count>());
      case Value::Type::list: return list(depth);
      case Value::Type::table: return table(depth);
    }
    is_garbled_ = true;
    return {};
  }

 private:
  std::string_view take(Count bytes) {
    is_garbled_ = is_garbled_ || bytes > left_.size();
    const std::string_view taken = left_.substr(0, is_garbled_ ? 0 : bytes);
    left_.remove_prefix(taken.size());
    return taken;
  }

  template <class Number>
  Number number() {
    Number read = 0;
    if (const std::string_view bytes = take(sizeof(read)); !is_garbled_) {
      std::memcpy(&read, bytes.data(), sizeof(read));
    }
    return read;
  }

  Value list(int depth) {
    Value made = Value::list();
    for (auto left = number<Count>(); left > 0 && !is_garbled_; --left) {
      made.push(value(depth + 1));
    }
    return made;
  }

  Value table(int depth) {
    Value made = Value::table();
    for (auto left = number<Count>(); left > 0 && !is_garbled_; --left) {
      const std::string_view key = take(number<Count>());
      made.set(key, value(depth + 1));
    }
    return made;
  }

  std::string_view left_;
  bool is_garbled_ = false;
};

}  // namespace

void pack_onto(std::string& bytes, const Value& value) {
  bytes += static_cast<char>(value.type());
  switch (value.type()) {
    case Value::Type::null: break;
    case Value::Type::boolean: bytes += static_cast<char>(value.boolean()); break;
    case Value::Type::integer: put_number(bytes, value.integer()); break;
    case Value::Type::real: put_number(bytes, value.real()); break;
    case Value::Type::text: put_text(bytes, value.text()); break;
    case Value::Type::list:
      put_number<Count>(bytes, value.items().size());
      for (const Value& item : value.items()) {
        pack_onto(bytes, item);
      }
      break;
    case Value::Type::table:
      put_number<Count>(bytes, value.entries().size());
      for (const auto& [key, item] : value.entries()) {
        put_text(bytes, key);
        pack_onto(bytes, item);
      }
      break;
  }
}

std::string pack(const Value& value) {
  std::string bytes;
  pack_onto(bytes, value);
  return bytes;
}

std::optional<Value> unpack(std::string_view bytes) {
  Unpacker unpacker(bytes);
  Value value = unpacker.value(0);
  return unpacker.was_whole() ? std::optional(std::move(value)) : std::nullopt;
}

}  // namespace stoker
