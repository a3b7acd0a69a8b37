// Values as JSON, for files, and as MessagePack, between processes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace stoker {

enum class JsonStyle { line, indented };

// Non-finite numbers become "NaN", "Infinity" and "-Infinity"; bytes that aren't UTF-8, \xNN.
std::string to_json(const Value& value, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_json(std::string_view text);

// A table, with a last key "checksum" over all that precedes it, so that damage is never misread.
std::string to_sealed_json(const Value& table, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_sealed_json(std::string_view text);

// These keep every byte and number as it is.
std::string pack(const Value& value);
std::optional<Value> unpack(std::string_view bytes);

// The shortest text that reads back as the same double, or one of JSON's three words above.
std::string number_text(double number);

}  // namespace stoker
