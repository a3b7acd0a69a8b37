// Separated values as in RFC 4180, with any line ends, and without the spaces around a cell.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

class Rows {
 public:
  // A `separator` of ' ' stands for any run of spaces and tabs.
  Rows(std::string_view text, char separator) : text_(text), separator_(separator) {}

  // False at the end. It passes over rows without content.
  bool next();

  // They lie in the text or, if quotes had to be undoubled, last until the next call.
  const std::vector<std::string_view>& cells() const { return cells_; }
  // From 1, as a spreadsheet would number it.
  std::uint64_t number() const { return number_; }
  // The cell, from 1, that opens a quote and doesn't close it at its end; or 0.
  std::size_t broken_cell() const { return broken_cell_; }
  std::size_t position() const { return at_; }

 private:
  void read_row();
  bool read_quoted(std::string_view row_text);
  bool ends_cell(char letter) const {
    return letter == separator_ || letter == '\n' || letter == '\r' ||
           (letter == '\t' && separator_ == ' ');
  }
  std::size_t after_spaces(std::string_view row_text, std::size_t at, bool are_separators) const;

  std::string_view text_;
  char separator_;
  std::size_t at_ = 0;
  std::uint64_t number_ = 0;
  std::size_t broken_cell_ = 0;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unquoted_;
};

}  // namespace datasets
