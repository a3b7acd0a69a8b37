// Numbers as spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5, 12%, $3, (4), TRUE.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tables/table.hpp"

namespace datasets {

// Nothing unless it is a finite number, with `mark` as its decimal mark.
std::optional<double> parse_number(std::string_view cell, char mark);

// Whether a number has a currency's sign, or is a percentage.
bool has_unit(std::string_view cell);

// Empty, NA, NaN, null, ? and their kin.
bool is_missing(std::string_view cell);

// A table has one decimal mark, which the first cell that can be read in only one way decides.
class Numbers {
 public:
  // `columns` are those that hold numbers. `mark` is 0 unless the user has stated it.
  Numbers(const Table& table, std::vector<std::size_t> columns, char mark)
      : table_(&table), columns_(std::move(columns)), mark_(mark) {}

  // Nothing if it is no number. Throws if it would be one with the other mark, or is ambiguous.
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
