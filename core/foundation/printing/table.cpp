#include "foundation/printing/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker {
namespace {

// fmt knows which characters are two columns wide, but reveals that only through its padding.
std::size_t columns_taken(const std::string& text) {
  const std::size_t ample = text.size() + 1;
  return ample - (fmt::format("{:<{}}", text, ample).size() - text.size());
}

bool is_signed_number(std::string_view text) {
  return text.size() > 1 && text.find_first_of("+-") == 0 &&
         text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
}

}  // namespace

std::string brief_text(const Value& value) {
  if (value.is(Value::Type::real)) {
    return std::isfinite(value.real()) ? fmt::format("{:.5g}", value.real())
                                       : number_text(value.real());
  }
  return value.is_null() ? "-" : value.text_or(to_json(value));
}

std::string as_columns(const std::vector<Row>& rows) {
  std::vector<std::vector<std::string>> cells;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    std::vector<std::string>& line = cells.emplace_back();
    for (const Value& value : row) {
      std::size_t& width = widths[line.size()];
      width = std::max(width, columns_taken(line.emplace_back(on_one_line(brief_text(value)))));
    }
  }
  std::string text;
  for (const std::vector<std::string>& line : cells) {
    for (std::size_t column = 0; column < line.size(); ++column) {
      text += column + 1 < line.size() ? fmt::format("{:<{}}  ", line[column], widths[column])
                                       : line[column];
    }
    text += '\n';
  }
  return text;
}

std::string csv_cell(const Value& value) {
  if (value.is(Value::Type::integer)) {
    return std::to_string(value.integer());
  }
  if (value.is(Value::Type::real)) {
    return number_text(value.real());
  }
  const std::string text = value.is_null() ? "" : value.text_or(to_json(value));
  // A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
  const bool looks_like_formula =
      (text.find_first_of("\t\r") == 0 || trim(text).find_first_of("=+-@") == 0) &&
      !is_signed_number(text);
  const std::string cell = (looks_like_formula ? "'" : "") + printable(text);
  return cell.find_first_of(",;\"\n\t") == std::string::npos
             ? cell
             : '"' + join(split(cell, '"'), "\"\"") + '"';
}

std::string as_csv(const std::vector<Row>& rows) {
  std::string text;
  for (const Row& row : rows) {
    std::vector<std::string> cells(row.size());
    std::ranges::transform(row, cells.begin(), csv_cell);
    text += join(cells, ",") + "\n";
  }
  return text;
}

}  // namespace stoker
