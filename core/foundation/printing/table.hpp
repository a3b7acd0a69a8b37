// Rows for a terminal or a spreadsheet, in which users' text stays text.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker {

using Row = std::vector<Value>;

// Aligned, with numbers rounded, and "-" for null.
std::string as_columns(const std::vector<Row>& rows);

// Numbers keep their full precision, and null is an empty cell.
std::string csv_cell(const Value& value);
std::string as_csv(const std::vector<Row>& rows);

// To five digits.
std::string brief_text(const Value& value);

}  // namespace stoker
