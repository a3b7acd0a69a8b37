#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "foundation/base/failure.hpp"
#include "foundation/base/value.hpp"

namespace stoker {

enum class JsonStyle { line, indented };

// Writes non-finite numbers as "NaN", "Infinity" and "-Infinity", and invalid UTF-8 as \xNN.
std::string to_json(const Value& value, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_json(std::string_view text);

// A sealed table ends with a key "checksum" over all the text before it, which reveals damage.
inline constexpr std::string_view seal_key = R"("checksum":")";
std::string to_sealed_json(const Value& table, JsonStyle style = JsonStyle::line);
std::optional<Value> parse_sealed_json(std::string_view text);

struct NewerFormat : Failure {
  explicit NewerFormat(const std::string& text) : Failure(Kind::input, text) {}
};

// Throws NewerFormat if the key "format" of `stored` is greater than `newest`.
void require_format(const Value& stored, std::uint64_t newest, const std::string& where);

// Returns the shortest text that parses to the same double, or "NaN", "Infinity" or "-Infinity".
std::string number_text(double number);

}  // namespace stoker
