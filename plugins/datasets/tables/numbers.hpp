// Parses numbers as spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5, 12%, $3, (4), TRUE.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tables/table.hpp"

namespace datasets {

// Returns nothing unless the cell is a finite number with `mark` as its decimal mark.
std::optional<double> parse_number(std::string_view cell, char mark);

// Returns whether a number has a currency sign, or is a percentage.
bool has_unit(std::string_view cell);

// Returns true for an empty cell, NA, NaN, null, ? and similar spellings.
bool is_missing(std::string_view cell);

// A table has one decimal mark. The first cell that can be read in only one way decides it.
class Numbers {
 public:
  // `columns` are those that hold numbers. `mark` is 0 unless the user has stated it.
  Numbers(const Table& table, std::vector<std::size_t> columns, char mark)
      : table_(&table), columns_(std::move(columns)), mark_(mark) {}

  // Returns nothing for a non-number. Throws if the cell is ambiguous or uses the other mark.
  std::optional<double> read(std::string_view cell, std::uint64_t row, std::size_t column);

 private:
  bool learn_from(std::string_view cell, std::uint64_t row, std::size_t column);
  void settle_mark(std::string_view cell, std::uint64_t row, std::size_t column);

  const Table* table_;
  std::vector<std::size_t> columns_;
  char mark_;
  std::string evidence_ = "as `decimal` says";
};

}  // namespace datasets
