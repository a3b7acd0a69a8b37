#include "base/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/checksum.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace stoker {
namespace {

using Json = nlohmann::ordered_json;

constexpr int deepest_nesting = 200;
constexpr std::string_view seal_key = R"("checksum":")";

enum class Target { json, message_pack };

Json to_library(const Value& value, Target target) {
  const auto text = [&](const std::string& raw) {
    return target == Target::json ? escape_invalid_utf8(raw) : raw;
  };
  switch (value.type()) {
    case Value::Type::null: return nullptr;
    case Value::Type::boolean: return value.boolean();
    case Value::Type::integer: return value.integer();
    case Value::Type::real:
      if (target == Target::json && !std::isfinite(value.real())) {
        return number_text(value.real());
      }
      return value.real();
    case Value::Type::text: return text(value.text());
    case Value::Type::list: {
      Json array = Json::array();
      for (const Value& item : value.items()) {
        array.push_back(to_library(item, target));
      }
      return array;
    }
    case Value::Type::table: {
      Json object = Json::object();
      for (const auto& [key, item] : value.entries()) {
        object.emplace(text(key), to_library(item, target));
      }
      return object;
    }
  }
  broken_invariant("a value has a known type");
}

// False if the nesting is so deep that it could only come from a damaged file.
bool from_library(const Json& json, Value& value, int depth) {
  if (json.is_discarded() || depth > deepest_nesting) {
    return false;
  }
  if (json.is_boolean()) {
    value = json.get<bool>();
  } else if (json.is_number_integer()) {
    value = json.get<std::int64_t>();
  } else if (json.is_number_float()) {
    value = json.get<double>();
  } else if (json.is_string()) {
    value = json.get_ref<const std::string&>();
  } else if (json.is_array()) {
    value = Value::list();
    for (const Json& item : json) {
      Value converted;
      if (!from_library(item, converted, depth + 1)) {
        return false;
      }
      value.push(std::move(converted));
    }
  } else if (json.is_object()) {
    value = Value::table();
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (!from_library(item.value(), value.slot(item.key()), depth + 1)) {
        return false;
      }
    }
  }
  return true;
}

std::optional<Value> converted(const Json& json) {
  Value value;
  return from_library(json, value, 0) ? std::optional(std::move(value)) : std::nullopt;
}

}  // namespace

std::string to_json(const Value& value, JsonStyle style) {
  return to_library(value, Target::json).dump(style == JsonStyle::indented ? 2 : -1);
}

std::optional<Value> parse_json(std::string_view text) {
  return converted(Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false));
}

std::string to_sealed_json(const Value& table, JsonStyle style) {
  invariant(!table.entries().empty(), "only a table with entries is sealed");
  const bool indented = style == JsonStyle::indented;
  std::string text = to_json(table, style);
  text.resize(text.size() - (indented ? 2 : 1));
  text += indented ? ",\n  " : ",";
  return fmt::format("{}{}{}\"{}}}", text, seal_key, checksum(text), indented ? "\n" : "");
}

std::optional<Value> parse_sealed_json(std::string_view text) {
  const std::size_t seal = text.rfind(seal_key);
  if (seal == std::string_view::npos ||
      !text.substr(seal + seal_key.size()).starts_with(checksum(text.substr(0, seal)))) {
    return std::nullopt;
  }
  return parse_json(text);
}

std::string pack(const Value& value) {
  std::string bytes;
  Json::to_msgpack(to_library(value, Target::message_pack), bytes);
  return bytes;
}

std::optional<Value> unpack(std::string_view bytes) {
  return converted(
      Json::from_msgpack(bytes.begin(), bytes.end(), /*strict=*/true, /*allow_exceptions=*/false));
}

std::string number_text(double number) {
  if (std::isnan(number)) {
    return "NaN";
  }
  if (std::isinf(number)) {
    return number > 0 ? "Infinity" : "-Infinity";
  }
  return fmt::format("{}", number);
}

}  // namespace stoker
