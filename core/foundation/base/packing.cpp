#include "foundation/base/packing.hpp"

namespace stoker {

void Packer::put(const std::string& text) {
  put(text.size());
  *bytes_ += text;
}

void Packer::put(const Failure& failure) {
  put(failure.kind());
  put(std::string(failure.what()));
}

void Packer::put(const Value& value) {
  put(static_cast<std::uint8_t>(value.type()));
  switch (value.type()) {
    case Value::Type::null: break;
    case Value::Type::boolean: put(value.boolean()); break;
    case Value::Type::integer: put(value.integer()); break;
    case Value::Type::real: put(value.real()); break;
    case Value::Type::text: put(value.text()); break;
    case Value::Type::list: put(value.items()); break;
    case Value::Type::table:
      put(value.entries().size());
      for (const auto& [key, item] : value.entries()) {
        put(key);
        put(item);
      }
      break;
  }
}

std::string_view Unpacker::take(std::size_t bytes) {
  is_garbled_ = is_garbled_ || bytes > left_.size();
  const std::string_view taken = left_.substr(0, is_garbled_ ? 0 : bytes);
  left_.remove_prefix(taken.size());
  return taken;
}

Value Unpacker::value(int depth) {
  is_garbled_ = is_garbled_ || depth > Value::deepest_nesting;
  const auto type = static_cast<Value::Type>(get<std::uint8_t>());
  switch (type) {
    case Value::Type::null: return {};
    case Value::Type::boolean: return get<bool>();
    case Value::Type::integer: return get<std::int64_t>();
    case Value::Type::real: return get<double>();
    case Value::Type::text: return take(get<std::size_t>());
    case Value::Type::list:
    case Value::Type::table: {
      Value made = type == Value::Type::list ? Value::list() : Value::table();
      for (auto left = get<std::size_t>(); left > 0 && !is_garbled_; --left) {
        if (type == Value::Type::list) {
          made.push(value(depth + 1));
        } else {
          const std::string_view key = take(get<std::size_t>());
          made.set(key, value(depth + 1));
        }
      }
      return made;
    }
  }
  is_garbled_ = true;
  return {};
}

}  // namespace stoker
