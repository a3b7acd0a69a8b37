#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "storage/review/comparison.hpp"
#include "storage/review/overviews.hpp"
#include "storage/review/query.hpp"

namespace stoker::cli {
namespace {

std::vector<Row> transposed(const std::vector<Row>& rows) {
  std::vector<Row> columns(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      columns[at].push_back(row[at]);
    }
  }
  return columns;
}

// Settings that differ must not look equal, as they might when rounded.
void add_rows(std::vector<Row>& rows, const Value& part, bool in_full) {
  for (const auto& [key, values] : part.entries()) {
    Row& row = rows.emplace_back(Row{key});
    for (const Value& value : values.items()) {
      row.push_back(in_full && value.is(Value::Type::real) ? number_text(value.real()) : value);
    }
  }
}

}  // namespace

int compare_command(const Arguments& arguments) {
  constexpr std::size_t most_side_by_side = 4;
  std::vector<Value> overviews = review::require_overviews(arguments.folders);
  if (!arguments.sort.empty() || arguments.reverse) {
    review::require_key(overviews, arguments.sort);
    review::sort_by(overviews, arguments.sort, arguments.reverse);
  }
  const review::Comparison comparison = review::compare(overviews);
  Row folders;
  for (const Value& overview : overviews) {
    folders.push_back(overview["folder"]);
  }
  if (arguments.json) {
    print(to_json(Value::table({{"runs", Value::list_of(folders)},
                                {"settings", comparison.settings},
                                {"origins", comparison.origins},
                                {"results", comparison.results}})) +
          "\n");
    return 0;
  }
  std::vector<Row> rows{arguments.csv ? folders
                                      : Value::list_of(review::short_labels(overviews)).items()};
  rows.front().insert(rows.front().begin(), "run");
  add_rows(rows, comparison.settings, !arguments.csv);
  add_rows(rows, comparison.origins, false);
  add_rows(rows, comparison.results, false);
  if (arguments.csv) {
    print(as_csv(transposed(rows)));
    return 0;
  }
  print(as_columns(overviews.size() > most_side_by_side ? transposed(rows) : rows));
  if (comparison.settings.entries().empty() && overviews.size() > 1) {
    inform("their settings are the same");
  }
  return 0;
}

}  // namespace stoker::cli
