// Rows are printed so that no terminal or spreadsheet interprets the user's text.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker {

using Row = std::vector<Value>;

// Aligns the columns, rounds numbers, and shows null as "-".
std::string as_columns(const std::vector<Row>& rows);

// Numbers keep their full precision, and null is an empty cell.
std::string csv_cell(const Value& value);
std::string as_csv(const std::vector<Row>& rows);

// Rounds real numbers to five significant digits.
std::string brief_text(const Value& value);

}  // namespace stoker
