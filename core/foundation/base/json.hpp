// Values as JSON, for files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "foundation/base/failure.hpp"
#include "foundation/base/value.hpp"

namespace stoker {

enum class JsonStyle { line, indented };

// Non-finite numbers become "NaN", "Infinity" and "-Infinity"; bytes that aren't UTF-8, \xNN.
std::string to_json(const Value& value, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_json(std::string_view text);

// A table, with a last key "checksum" over all that precedes it, so that damage is never misread.
inline constexpr std::string_view seal_key = R"("checksum":")";
std::string to_sealed_json(const Value& table, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_sealed_json(std::string_view text);

struct NewerFormat : Failure {
  explicit NewerFormat(const std::string& text) : Failure(Kind::input, text) {}
};

// Throws that, if the key "format" says so.
void require_format(const Value& stored, std::uint64_t newest, const std::string& where);

// The shortest text that reads back as the same double, or one of JSON's three words above.
std::string number_text(double number);

}  // namespace stoker
