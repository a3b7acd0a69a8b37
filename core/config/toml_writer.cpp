#include "config/toml_writer.hpp"

#include <fmt/core.h>

#include "config/references.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

std::string toml_string(std::string_view text) {
  std::string written = "\"";
  for (const char character : escape_invalid_utf8(text)) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7F) {
      written += fmt::format("\\u{:04X}", byte);
    } else {
      written += character == '"' || character == '\\' ? "\\" : "";
      written += character;
    }
  }
  return written + '"';
}

}  // namespace

std::string toml_value(const Value& value, bool escapes) {
  std::vector<std::string> parts;
  switch (value.type()) {
    case Value::Type::null: return "unset";
    case Value::Type::boolean: return value.boolean() ? "true" : "false";
    case Value::Type::integer: return std::to_string(value.integer());
    case Value::Type::real: {
      const std::string digits = fmt::format("{}", value.real());
      return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
    }
    case Value::Type::text:
      return toml_string(escapes ? escape_references(value.text()) : value.text());
    case Value::Type::list:
      for (const Value& item : value.items()) {
        parts.push_back(toml_value(item, escapes));
      }
      return "[" + join(parts, ", ") + "]";
    case Value::Type::table:
      for (const auto& [key, item] : value.entries()) {
        parts.push_back(toml_key({key}) + " = " + toml_value(item, escapes));
      }
      return parts.empty() ? "{}" : "{ " + join(parts, ", ") + " }";
  }
  broken_invariant("a value has a known type");
}

std::string toml_key(const KeyPath& path) {
  KeyPath written;
  for (const std::string& key : path) {
    written.push_back(is_plain_name(key) ? key : toml_string(key));
  }
  return dotted(written);
}

}  // namespace stoker::config
