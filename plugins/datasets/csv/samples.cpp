#include "csv/samples.hpp"

#include <cmath>

#include "common/bytes.hpp"
#include "common/words.hpp"
#include "tables/numbers.hpp"

namespace datasets {
namespace {

std::vector<std::string> known_columns(const CsvRules& rules) {
  std::vector<std::string> known{rules.label};
  if (rules.may_lack_labels && !rules.features.empty()) {
    known.push_back(rules.features.front());
  }
  return known;
}

class SampleReader {
 public:
  SampleReader(std::string_view text, const CsvRules& rules)
      : rules_(&rules),
        table_(text, {known_columns(rules), "label", rules.separator, rules.has_header}),
        label_(label_column()),
        columns_(feature_columns()),
        numbers_(table_, with_label(columns_), rules.decimal),
        labels_(text),
        values_(columns_.size()) {}

  CsvContents run(const TakeFeatures& take) {
    std::uint64_t taken = 0;
    std::string total;
    std::uint64_t totals = 0;
    for (Rows rows = table_.rows(); table_.next(rows);) {
      const bool is_total = is_among(rows.cells().front(),
                                     {"Total", "TOTAL", "total", "Sum", "Average", "Grand Total"});
      total = is_total && ++totals == 1 ? fmt::format("{} in {}", in_quotes(rows.cells().front()),
                                                      table_.place(rows.number(), 0))
                                        : "";
      if (read_row(rows)) {
        if (label_) {
          labels_.add(rows.cells()[*label_], rows.number());
        }
        take(values_);
        ++taken;
      }
    }
    if (!total.empty() && rules_->labels.names.empty()) {
      refuse("ends with {}, which looks like a sum and not a sample; remove that row", total);
    }
    if (taken == 0) {
      refuse("has no {}rows below its header; give a table with a row for each sample",
             gaps_ > 0 ? "complete " : "");
    }
    if (gaps_ > 0) {
      contents_.notes.push_back(fmt::format(
          "{}: {}, the first in {}{}",
          rules_->missing == "drop" ? "rows left out for an empty cell" : "empty cells filled in",
          gaps_, first_gap_,
          rules_->missing == "drop" && rules_->may_lack_labels
              ? "; the index of a prediction counts only the others"
              : ""));
    }
    for (const std::size_t column : columns_) {
      contents_.features.push_back(table_.columns()[column]);
    }
    if (label_) {
      contents_.labels = labels_.interpret(
          rules_->labels,
          [&](std::string_view cell, std::uint64_t row) {
            return numbers_.read(cell, row, *label_);
          },
          [&](std::uint64_t row) { return table_.place(row, *label_); });
    }
    return std::move(contents_);
  }

 private:
  // A table to predict may lack it, or have it empty.
  std::optional<std::size_t> label_column() const {
    if (!rules_->may_lack_labels) {
      return table_.require(rules_->label, "label");
    }
    const std::optional<std::size_t> column = table_.find(rules_->label);
    for (Rows rows = table_.rows(); column && table_.next(rows);) {
      if (rules_->labels.is_missing(rows.cells()[*column])) {
        return std::nullopt;
      }
    }
    return column;
  }

  std::vector<std::size_t> with_label(std::vector<std::size_t> columns) const {
    if (label_) {
      columns.push_back(*label_);
    }
    return columns;
  }

  // Nothing unless the table has just these, as an evaluation set's nearly always has; so a
  // repeated name does no harm, and a wide table needs no search.
  std::vector<std::size_t> named_columns(const std::vector<std::size_t>& others) const {
    const auto is_named = [&](std::size_t column, const std::string& name) {
      return table_.columns()[column] == name;
    };
    if (std::ranges::equal(others, rules_->features, is_named)) {
      return others;
    }
    std::vector<std::size_t> columns;
    for (const std::string& name : rules_->features) {
      if (columns.emplace_back(table_.require(name, "features")) == label_) {
        throw stoker::BadInput(
            fmt::format("can't have {} as a feature and as its label; remove it", in_quotes(name)),
            "features");
      }
    }
    return columns;
  }

  std::vector<std::size_t> feature_columns() {
    std::vector<bool> is_left_out(table_.columns().size());
    if (const std::optional<std::size_t> column = table_.find(rules_->label)) {
      is_left_out[*column] = true;
    }
    for (const std::string& name : rules_->ignored) {
      is_left_out[table_.require(name, "ignore")] = true;
    }
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < is_left_out.size(); ++column) {
      // pandas writes its index without a name, and with this one after reading it back.
      if (is_among(table_.columns()[column], {"", "Unnamed: 0"})) {
        contents_.notes.push_back(
            fmt::format("column {} has no name, and is left out", column + 1));
      } else if (!is_left_out[column]) {
        columns.push_back(column);
      }
    }
    columns = rules_->features.empty() ? columns : named_columns(columns);
    if (columns.empty()) {
      refuse("has no column for features beside {}; check its separator, or set `separator`",
             in_quotes(rules_->label));
    }
    return columns;
  }

  // Returns whether the row stays.
  bool meet_gap(const Rows& rows, std::size_t column) {
    const std::string_view cell = rows.cells()[column];
    if (rules_->missing == "fail" || (rules_->missing == "fill" && column == label_)) {
      refuse(R"(has {} in {}; fill it in, or set missing = "drop"{})",
             cell.empty() ? "an empty cell" : in_quotes(cell) + " for a missing value",
             table_.place(rows.number(), column),
             column != label_ ? ", or to a number to put there"
                              : R"(; if that is a class, set label_kind = "names")");
    }
    if (gaps_++ == 0) {
      first_gap_ = table_.place(rows.number(), column);
    }
    return rules_->missing == "fill";
  }

  bool read_row(const Rows& rows) {
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const std::size_t column = columns_[at];
      const std::string_view cell = rows.cells()[column];
      const std::optional<double> number = numbers_.read(cell, rows.number(), column);
      if (number && std::abs(*number) <= std::numeric_limits<float>::max()) {
        values_[at] = static_cast<float>(*number);
      } else if (!is_missing(cell)) {
        refuse("has {} in {}, which is {}; mend it, or leave the column out with ignore = [{}]",
               in_quotes(cell), table_.place(rows.number(), column),
               number ? "too large for a float32" : "not a finite number",
               in_quotes(table_.columns()[column]));
      } else if (meet_gap(rows, column)) {
        values_[at] = rules_->filling;
      } else {
        return false;
      }
    }
    return !label_ || !rules_->labels.is_missing(rows.cells()[*label_]) || meet_gap(rows, *label_);
  }

  const CsvRules* rules_;
  CsvContents contents_;
  Table table_;
  std::optional<std::size_t> label_;
  std::vector<std::size_t> columns_;
  Numbers numbers_;
  LabelColumn labels_;
  std::vector<float> values_;
  std::uint64_t gaps_ = 0;
  std::string first_gap_;
};

}  // namespace

CsvContents read_samples(std::string_view text, const CsvRules& rules, const TakeFeatures& take) {
  return SampleReader(text, rules).run(take);
}

}  // namespace datasets
