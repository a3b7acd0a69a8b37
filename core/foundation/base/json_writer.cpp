// JSON is written by hand, since building the library's tree for a record costs more than a step.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker {
namespace {

constexpr int on_one_line_depth = -1;

void write_text(std::string& out, std::string_view text) {
  const auto is_plain = [](char letter) {
    const auto code = static_cast<unsigned char>(letter);
    return code >= ' ' && code <= '~' && letter != '"' && letter != '\\';
  };
  out += '"';
  if (std::ranges::all_of(text, is_plain)) {
    out += text;
  } else {
    constexpr std::string_view special = "\"\\\n\r\t";
    constexpr std::string_view spelling = "\"\\nrt";
    for (const char letter : escape_invalid_utf8(text)) {
      if (const std::size_t at = special.find(letter); at != std::string_view::npos) {
        (out += '\\') += spelling[at];
      } else if (static_cast<unsigned char>(letter) < ' ') {
        out += fmt::format("\\u{:04x}", int{letter});
      } else {
        out += letter;
      }
    }
  }
  out += '"';
}

void write_real(std::string& out, double real) {
  const std::string text = number_text(real);
  if (!std::isfinite(real)) {
    write_text(out, text);
    return;
  }
  out += text;
  // A whole number gets ".0", so that it is read back as a real.
  out += text.find_first_of(".e") == std::string::npos ? ".0" : "";
}

void write_value(std::string& out, const Value& value, int depth);

void break_line(std::string& out, int depth) {
  if (depth != on_one_line_depth) {
    (out += '\n').append(2 * static_cast<std::size_t>(depth), ' ');
  }
}

// Writes the items of a list or table, without the brackets. Returns false if there are no items.
bool write_members(std::string& out, const Value& value, int depth) {
  const int inner = depth == on_one_line_depth ? depth : depth + 1;
  bool has_any = false;
  const auto begin_member = [&] {
    out += std::exchange(has_any, true) ? "," : "";
    break_line(out, inner);
  };
  for (const Value& item : value.items()) {
    begin_member();
    write_value(out, item, inner);
  }
  for (const auto& [key, item] : value.entries()) {
    begin_member();
    write_text(out, key);
    out += depth == on_one_line_depth ? ":" : ": ";
    write_value(out, item, inner);
  }
  return has_any;
}

void write_value(std::string& out, const Value& value, int depth) {
  switch (value.type()) {
    case Value::Type::null: out += "null"; break;
    case Value::Type::boolean: out += value.boolean() ? "true" : "false"; break;
    case Value::Type::integer: out += fmt::format_int(value.integer()).c_str(); break;
    case Value::Type::real: write_real(out, value.real()); break;
    case Value::Type::text: write_text(out, value.text()); break;
    case Value::Type::list:
    case Value::Type::table:
      out += value.is(Value::Type::list) ? '[' : '{';
      if (write_members(out, value, depth)) {
        break_line(out, depth);
      }
      out += value.is(Value::Type::list) ? ']' : '}';
      break;
  }
}

int top_depth(JsonStyle style) { return style == JsonStyle::indented ? 0 : on_one_line_depth; }

}  // namespace

std::string to_json(const Value& value, JsonStyle style) {
  std::string text;
  write_value(text, value, top_depth(style));
  return text;
}

std::string to_sealed_json(const Value& table, JsonStyle style) {
  constexpr std::size_t usual_bytes = 256;
  const bool indented = style == JsonStyle::indented;
  std::string text;
  text.reserve(usual_bytes);
  text += '{';
  invariant(write_members(text, table, top_depth(style)), "only a table with entries is sealed");
  text += indented ? ",\n  " : ",";
  const std::string seal = checksum(text);
  text.append(seal_key).append(seal).append(indented ? "\"\n}" : "\"}");
  return text;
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
