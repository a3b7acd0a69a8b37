#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/checksum.hpp"
#include "base/failure.hpp"
#include "base/json.hpp"

namespace stoker {
namespace {

using Json = nlohmann::ordered_json;

bool from_library(const Json& json, Value& value, int depth) {
  if (json.is_discarded() || depth > Value::deepest_nesting) {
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

std::optional<Value> parse_json(std::string_view text) {
  return converted(Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false));
}

std::optional<Value> parse_sealed_json(std::string_view text) {
  const std::size_t seal = text.rfind(seal_key);
  if (seal == std::string_view::npos ||
      !text.substr(seal + seal_key.size()).starts_with(checksum(text.substr(0, seal)))) {
    return std::nullopt;
  }
  return parse_json(text);
}

void require_format(const Value& stored, std::uint64_t newest, const std::string& where) {
  if (const std::uint64_t format = stored["format"].count_or(0); format > newest) {
    throw NewerFormat(
        fmt::format("{} has format {}, but this Stoker reads only up to {}; use a newer Stoker",
                    where, format, newest));
  }
}

}  // namespace stoker
