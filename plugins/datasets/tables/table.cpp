#include "tables/table.hpp"

#include <map>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

using Cells = std::vector<std::string_view>;

std::size_t width_of(const Cells& cells) {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) {
    --width;
  }
  return width;
}

bool is_plain_number(std::string_view cell) { return number_in<double>(cell).has_value(); }

// numpy.savetxt starts a header with "# ", and joined files have a byte order mark before each.
std::string_view column_name(std::string_view cell) {
  return cell.starts_with("# ") ? trimmed(cell.substr(2))
                                : cell.substr(cell.starts_with("\uFEFF") ? 3 : 0);
}

// Describes the first rows as they are parsed with one candidate separator.
struct Trial {
  char separator;
  // The header is the first widest row with a known column's name, since a title may have one too.
  std::uint64_t header_row = 0;
  std::size_t header_names = 0;
  std::size_t usual_width = 0;
  std::uint64_t first_usual_row = 0;
  bool is_regular = false;

  Trial(std::string_view text, char tried, const TableHints& hints) : separator(tried) {
    constexpr std::size_t most_rows = 200;
    constexpr std::size_t most_bytes = 1U << 20U;
    struct Count {
      std::size_t rows;
      std::uint64_t first_row;
    };
    std::map<std::size_t, Count> widths;
    std::size_t seen = 0;
    for (Rows rows(text, separator);
         seen < most_rows && rows.position() < most_bytes && rows.next(); ++seen) {
      ++widths.try_emplace(rows.cells().size(), Count{0, rows.number()}).first->second.rows;
      if (hints.has_header) {
        consider_as_header(rows, hints);
      }
    }
    for (std::size_t most = 0; const auto& [width, count] : widths) {
      if (count.rows >= most) {
        most = count.rows;
        usual_width = width;
        first_usual_row = count.first_row;
        is_regular = width > 1 && 2 * count.rows > seen;
      }
    }
  }

  void consider_as_header(const Rows& rows, const TableHints& hints) {
    const auto is_known = [&](std::string_view cell) {
      return std::ranges::any_of(
          hints.known_columns, [name = column_name(cell)](const std::string& known) {
            return known.size() == name.size() && lower_case(known) == lower_case(name);
          });
    };
    const std::size_t names = width_of(rows.cells());
    if (names > header_names && std::ranges::any_of(rows.cells(), is_known)) {
      header_names = names;
      header_row = rows.number();
    }
  }
};

Trial best_trial(std::string_view text, const TableHints& hints) {
  // Excel states the separator in a first line such as "sep=;".
  const bool is_stated = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  if (hints.separator != 0 || is_stated) {
    return {text, hints.separator != 0 ? hints.separator : text[4], hints};
  }
  // Commas and spaces come last, since they are the likeliest to be part of a cell.
  std::vector<Trial> trials;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    trials.emplace_back(text, separator, hints);
  }
  const auto by_header =
      std::ranges::max_element(trials.begin(), trials.end() - 1, {}, &Trial::header_names);
  const auto by_rows = std::ranges::find_if(trials, &Trial::is_regular);
  if (by_header->header_names > 1) {
    return *by_header;
  }
  // With a single column, any separator will do that doesn't divide a cell.
  return by_header->header_names == 1 && trials.back().header_names == 1 ? trials.front()
         : by_rows != trials.end()                                       ? *by_rows
                                                                         : trials[3];
}

}  // namespace

Table::Table(std::string_view text, const TableHints& hints) : text_(text) {
  const Trial trial = best_trial(text, hints);
  separator_ = trial.separator;
  if (trial.usual_width == 0) {
    refuse("has no rows; give a table with a row for each sample");
  }
  if (!hints.has_header) {
    header_row_ = text.starts_with("sep=") ? 1 : 0;
    while (columns_.size() < trial.usual_width) {
      columns_.push_back(std::to_string(columns_.size() + 1));
    }
    return;
  }
  header_row_ = trial.header_row > 0 ? trial.header_row : trial.first_usual_row;
  const Rows header = rows();
  for (const std::string_view cell : std::span(header.cells()).first(width_of(header.cells()))) {
    columns_.emplace_back(column_name(cell));
  }
  if (separator_ == ' ' && columns_.size() > 1 && columns_.front() == "#") {
    columns_.erase(columns_.begin());
  }
  for (Rows above(text, separator_); above.next() && above.number() < header_row_;) {
    const auto numbers = std::ranges::count_if(above.cells(), is_plain_number);
    if (above.cells().size() == columns_.size() &&
        numbers >= std::max<std::ptrdiff_t>(std::ssize(columns_) - 1, 2)) {
      refuse(
          "has data in row {}, above row {}, which looks like its header; remove what is above "
          "that or, if it has no header, set header = false",
          above.number(), header_row_);
    }
  }
  if (trial.header_row == 0) {
    const bool has_numbers = std::ranges::any_of(columns_, is_plain_number);
    throw stoker::BadInput(
        fmt::format(
            "has no column {}{}: row {} has {}; {}", hints.known_columns.size() > 1 ? "among " : "",
            listed(hints.known_columns), header_row_, listed(columns_),
            has_numbers
                ? R"(if it has no header, set header = false, and call the columns "1", "2" and so on)"
                : fmt::format("set `{}` to one of them", hints.option)),
        hints.option);
  }
}

std::optional<std::size_t> Table::find(std::string_view name) const {
  for (const bool is_exact : {true, false}) {
    const auto matches = [&, lower = lower_case(name)](const std::string& column) {
      return column.size() == name.size() &&
             (is_exact ? column == name : lower_case(column) == lower);
    };
    const auto found = std::ranges::find_if(columns_, matches);
    if (found != columns_.end() && std::any_of(found + 1, columns_.end(), matches)) {
      refuse("has two columns called {} in row {}; rename one", in_quotes(name), header_row_);
    }
    if (found != columns_.end()) {
      return found - columns_.begin();
    }
  }
  return std::nullopt;
}

std::size_t Table::require(std::string_view name, const std::string& option) const {
  if (const std::optional<std::size_t> column = find(name)) {
    return *column;
  }
  throw stoker::BadInput(fmt::format("has no column {}, only {}; set `{}` to what it has",
                                     in_quotes(name), listed(columns_), option),
                         option);
}

Rows Table::rows() const {
  Rows rows(text_, separator_);
  while (rows.number() < header_row_ && rows.next()) {
  }
  return rows;
}

bool Table::next(Rows& rows) const {
  while (rows.next()) {
    const Cells& cells = rows.cells();
    if (rows.broken_cell() > 0) {
      refuse(
          "has a quote in {} that isn't closed at the cell's end; close it, and double any quote "
          "inside",
          place(rows.number(), rows.broken_cell() - 1));
    }
    if (cells.size() < columns_.size() || width_of(cells) > columns_.size()) {
      refuse("has {} cells in row {}, but {} columns; {}", width_of(cells), rows.number(),
             columns_.size(),
             cells.size() < columns_.size()
                 ? "complete or remove that row"
                 : "name every column, and put a cell that holds the separator in quotes");
    }
    const auto is_named = [](const std::string& column, std::string_view cell) {
      return column == column_name(cell);
    };
    if (header_row_ == 0 ||
        !std::equal(columns_.begin(), columns_.end(), cells.begin(), is_named)) {
      return true;
    }
  }
  return false;
}

std::string Table::place(std::uint64_t row, std::size_t column) const {
  const std::string number = std::to_string(column + 1);
  const bool is_named = column < columns_.size() && columns_[column] != number;
  return fmt::format("row {}, column {}{}", row, number,
                     is_named ? " (" + in_quotes(columns_[column]) + ")" : "");
}

}  // namespace datasets
