#include "csv/samples.hpp"

#include <cmath>
#include <map>

#include "common/bytes.hpp"
#include "common/words.hpp"
#include "csv/column_kinds.hpp"
#include "tables/encoding.hpp"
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

// Maps a column's categories to numbers. An exact match wins over one that ignores case.
class CategoryNumbers {
 public:
  explicit CategoryNumbers(const std::vector<std::string>& categories)
      : none_(static_cast<float>(categories.size())) {
    for (std::size_t number = 0; number < categories.size(); ++number) {
      exact_.emplace(categories[number], static_cast<float>(number));
      caseless_.emplace(case_folded(categories[number]), static_cast<float>(number));
      if (const std::optional<double> value = parse_number(categories[number], '.')) {
        by_value_.emplace(*value, static_cast<float>(number));
      }
    }
  }

  float none() const { return none_; }

  float number_of(std::string_view cell) const {
    if (const auto found = exact_.find(cell); found != exact_.end()) {
      return found->second;
    }
    // pandas writes 1 as 1.0 in a column that has gaps.
    if (const std::optional<double> value = parse_number(cell, '.');
        value && by_value_.contains(*value)) {
      return by_value_.at(*value);
    }
    const auto found = caseless_.find(case_folded(cell));
    return found != caseless_.end() ? found->second : none_;
  }

 private:
  std::map<std::string, float, std::less<>> exact_;
  std::map<std::string, float> caseless_;
  std::map<double, float> by_value_;
  float none_;
};

// This is Welford's method, which stays accurate for values that are far from 0.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double value) {
    if (!std::isnan(value)) {
      const double difference = value - mean;
      mean += difference / ++count;
      squares += difference * (value - mean);
    }
  }
  double deviation() const { return squares > 0 ? std::sqrt(squares / count) : 1; }
};

class SampleReader {
 public:
  SampleReader(std::string_view text, const CsvRules& rules)
      : rules_(&rules),
        table_(text, {known_columns(rules), "label", rules.separator, rules.has_header}),
        label_(label_column()),
        columns_(feature_columns()),
        categories_(category_numbers()),
        numbers_(table_, columns_of_numbers(), rules.decimal),
        labels_(text),
        values_(columns_.size()) {}

  const Table& table() const { return table_; }
  const std::vector<std::size_t>& columns() const { return columns_; }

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
    for (const auto& [column, unknown] : unknown_) {
      contents_.warnings.push_back(
          fmt::format("cells with a category that the training set lacks count as none of its "
                      "categories: {}, the first {}",
                      unknown.cells, unknown.first));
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
  // In a table to predict, the label column may be absent or have empty cells.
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

  std::vector<std::optional<CategoryNumbers>> category_numbers() const {
    const std::vector<FeatureColumn>& trained = rules_->schema.columns;
    if (!trained.empty() && trained.size() != columns_.size()) {
      throw stoker::BadInput(fmt::format("would give {} features, but the training set has {}; "
                                         "list one for each of them, or remove `features`",
                                         columns_.size(), trained.size()),
                             "features");
    }
    std::vector<std::optional<CategoryNumbers>> numbers(columns_.size());
    for (std::size_t at = 0; at < trained.size(); ++at) {
      if (!trained[at].categories.empty()) {
        numbers[at].emplace(trained[at].categories);
      }
    }
    return numbers;
  }

  std::vector<std::size_t> columns_of_numbers() const {
    std::vector<std::size_t> columns;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      if (!categories_[at]) {
        columns.push_back(columns_[at]);
      }
    }
    if (label_) {
      columns.push_back(*label_);
    }
    return columns;
  }

  // Returns the columns named in `features`. An evaluation set nearly always has exactly these, and
  // then no search is needed, which is faster for wide tables and tolerates repeated names.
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
      // A file to evaluate or predict needn't have the columns that the training set ignores.
      if (rules_->features.empty() || table_.find(name)) {
        is_left_out[table_.require(name, "ignore")] = true;
      }
    }
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < is_left_out.size(); ++column) {
      // pandas writes its index without a name, and as "Unnamed: 0" after reading it back.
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

  // Returns whether the row is kept.
  bool handle_missing(const Rows& rows, std::size_t column) {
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

  // Returns whether the row is kept.
  bool read_category(const Rows& rows, std::size_t at) {
    const std::size_t column = columns_[at];
    const std::string_view cell = rows.cells()[column];
    values_[at] = categories_[at]->number_of(cell);
    if (values_[at] != categories_[at]->none()) {
      return true;
    }
    if (is_missing(cell)) {
      return handle_missing(rows, column);
    }
    if (UnknownCells& unknown = unknown_[column]; unknown.cells++ == 0) {
      unknown.first = fmt::format("{} in {}", in_quotes(cell), table_.place(rows.number(), column));
    }
    return true;
  }

  bool read_row(const Rows& rows) {
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      if (categories_[at]) {
        if (!read_category(rows, at)) {
          return false;
        }
        continue;
      }
      const std::size_t column = columns_[at];
      const std::string_view cell = rows.cells()[column];
      const std::optional<double> number = numbers_.read(cell, rows.number(), column);
      if (number && std::abs(*number) <= std::numeric_limits<float>::max()) {
        values_[at] = static_cast<float>(*number);
      } else if (!is_missing(cell)) {
        refuse(
            "has {} in {}, which is {}; fix it, or add {} to the training set's `ignore` or "
            "`categories`",
            in_quotes(cell), table_.place(rows.number(), column),
            number ? "too large for a float32" : "not a finite number",
            in_quotes(table_.columns()[column]));
      } else if (handle_missing(rows, column)) {
        values_[at] = rules_->filling;
      } else {
        return false;
      }
    }
    return !label_ || !rules_->labels.is_missing(rows.cells()[*label_]) ||
           handle_missing(rows, *label_);
  }

  struct UnknownCells {
    std::uint64_t cells = 0;
    std::string first;
  };

  const CsvRules* rules_;
  CsvContents contents_;
  Table table_;
  std::optional<std::size_t> label_;
  std::vector<std::size_t> columns_;
  std::vector<std::optional<CategoryNumbers>> categories_;
  std::map<std::size_t, UnknownCells> unknown_;
  Numbers numbers_;
  LabelColumn labels_;
  std::vector<float> values_;
  std::uint64_t gaps_ = 0;
  std::string first_gap_;
};

}  // namespace

SchemaFindings infer_schema(std::string_view text, CsvRules rules,
                            const std::function<void()>& progress) {
  const SampleReader reader(text, rules);
  const bool has_text =
      !rules.categories.empty() || starts_with_text(reader.table(), reader.columns());
  if (!has_text && rules.standardises != true &&
      std::ranges::none_of(reader.columns(), [&](std::size_t column) {
        return is_name_of_ids(reader.table().columns()[column]);
      })) {
    return {};
  }
  SchemaFindings findings = classify_columns(reader.table(), reader.columns(), rules, progress);
  std::vector<FeatureColumn>& columns = findings.schema.columns;
  if (!rules.standardises.value_or(has_text)) {
    return findings;
  }
  rules.use(findings.schema);
  std::vector<Moments> moments(columns.size());
  read_samples(text, rules, [&](std::span<const float> row) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      moments[at].add(row[at]);
    }
    progress();
  });
  for (std::size_t at = 0; at < columns.size(); ++at) {
    if (columns[at].categories.empty()) {
      columns[at].mean = moments[at].mean;
      columns[at].deviation = moments[at].deviation();
    }
  }
  return findings;
}

void CsvRules::use(const Schema& trained) {
  schema = trained;
  if (features.empty()) {
    std::ranges::transform(schema.columns, std::back_inserter(features), &FeatureColumn::name);
  }
}

CsvContents read_samples(std::string_view text, const CsvRules& rules, const TakeFeatures& take) {
  return SampleReader(text, rules).run(take);
}

}  // namespace datasets
