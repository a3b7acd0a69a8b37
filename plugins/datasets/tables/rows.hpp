// Parses separated values as in RFC 4180. It accepts any line ends, and trims spaces around cells.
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

  // Advances to the next row that has content. Returns false at the end.
  bool next();

  // The cells point into the text. Those with doubled quotes are copies, valid until next().
  const std::vector<std::string_view>& cells() const { return cells_; }
  // Returns the row's number, counted from 1 as in a spreadsheet.
  std::uint64_t number() const { return number_; }
  // Returns the number (from 1) of the first cell with an unclosed quote, or 0 if there is none.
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
