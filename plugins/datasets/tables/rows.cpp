#include "tables/rows.hpp"

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {

std::size_t Rows::after_spaces(std::string_view row_text, std::size_t at,
                               bool are_separators) const {
  while (at < row_text.size() && (row_text[at] == ' ' || row_text[at] == '\t') &&
         (are_separators || !ends_cell(row_text[at]))) {
    ++at;
  }
  return at;
}

bool Rows::read_quoted(std::string_view row_text) {
  std::size_t close = row_text.find('"', at_ + 1);
  bool has_quotes = false;
  while (close != std::string_view::npos && row_text.substr(close).starts_with("\"\"")) {
    has_quotes = true;
    close = row_text.find('"', close + 2);
  }
  const std::size_t end =
      close != std::string_view::npos ? after_spaces(row_text, close + 1, false) : close;
  if (end == std::string_view::npos || (end < row_text.size() && !ends_cell(row_text[end]))) {
    broken_cell_ = broken_cell_ > 0 ? broken_cell_ : cells_.size() + 1;
    return false;
  }
  std::string_view cell = row_text.substr(at_ + 1, close - at_ - 1);
  if (has_quotes) {
    std::string& plain = unquoted_.emplace_back();
    for (std::size_t at = 0; at < cell.size(); at += cell[at] == '"' ? 2U : 1U) {
      plain += cell[at];
    }
    cell = plain;
  }
  cells_.push_back(trimmed(cell));
  at_ = end;
  return true;
}

void Rows::read_row() {
  constexpr std::size_t most_row_bytes = 64U << 20U;
  constexpr std::size_t most_cells = 1U << 22U;
  const std::string_view row_text = text_.substr(0, at_ + most_row_bytes);
  ++number_;
  cells_.clear();
  unquoted_.clear();
  broken_cell_ = 0;
  for (bool goes_on = true; goes_on; ++at_) {
    at_ = after_spaces(row_text, at_, separator_ == ' ');
    if (at_ == row_text.size() || row_text[at_] != '"' || broken_cell_ > 0 ||
        !read_quoted(row_text)) {
      const std::size_t start = at_;
      while (at_ < row_text.size() && !ends_cell(row_text[at_])) {
        ++at_;
      }
      cells_.push_back(trimmed({row_text.data() + start, at_ - start}));
    }
    if ((at_ == row_text.size() && at_ < text_.size()) || cells_.size() > most_cells) {
      refuse("has more than 64 MiB or {} cells in row {}, which is the limit; check its line ends",
             most_cells, number_);
    }
    goes_on = at_ < text_.size() && text_[at_] != '\n' && text_[at_] != '\r';
  }
  at_ += text_.substr(at_ - 1).starts_with("\r\n") ? 1U : 0U;
}

bool Rows::next() {
  while (at_ < text_.size()) {
    read_row();
    if (std::ranges::any_of(cells_, [](std::string_view cell) { return !cell.empty(); })) {
      return true;
    }
  }
  return false;
}

}  // namespace datasets
