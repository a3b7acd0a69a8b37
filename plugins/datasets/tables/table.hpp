// Finds a table's separator and header, and checks that its rows match the header.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tables/rows.hpp"

namespace datasets {

struct TableHints {
  std::vector<std::string> known_columns;  // the header has one of them
  std::string option;                      // the option that names that column
  char separator = 0;                      // 0 if it isn't known
  bool has_header = true;                  // else the columns are called "1", "2" and so on
};

class Table {
 public:
  Table(std::string_view text, const TableHints& hints);

  char separator() const { return separator_; }
  const std::vector<std::string>& columns() const { return columns_; }

  // Prefers an exact match to one that ignores case. Throws if two columns match.
  std::optional<std::size_t> find(std::string_view name) const;
  // Throws, blaming `option`, if there is no such column.
  std::size_t require(std::string_view name, const std::string& option) const;

  // Returns a reader that is positioned before the first row of data.
  Rows rows() const;
  // Advances `rows`, which then has a cell for each column. It skips repeats of the header.
  bool next(Rows& rows) const;

  // Returns text such as `row 7, column 3 ("age")`.
  std::string place(std::uint64_t row, std::size_t column) const;

 private:
  std::string_view text_;
  char separator_ = 0;
  std::uint64_t header_row_ = 0;
  std::vector<std::string> columns_;
};

}  // namespace datasets
