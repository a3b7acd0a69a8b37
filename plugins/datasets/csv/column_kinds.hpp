// Finds out which of a training table's columns hold numbers, categories, or names and ids.
#pragma once

#include "csv/samples.hpp"
#include "tables/table.hpp"

namespace datasets {

// Returns true for "id", "user_id" and "PassengerId", but not for "acid" or "ACID".
bool is_name_of_ids(std::string_view name);

// Looks only at the first rows, so that a large table of numbers isn't read twice.
bool starts_with_text(const Table& table, const std::vector<std::size_t>& columns);

// Leaves means and deviations unset. Throws, listing the columns, if any can't be classified.
SchemaFindings classify_columns(const Table& table, const std::vector<std::size_t>& columns,
                                const CsvRules& rules, const std::function<void()>& progress);

}  // namespace datasets
