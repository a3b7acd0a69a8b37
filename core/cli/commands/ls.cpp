#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "storage/review/overviews.hpp"
#include "storage/review/query.hpp"

namespace stoker::cli {
namespace {

Value steps_text(const Value& overview) {
  const std::uint64_t total = overview["total_steps"].count_or(0);
  if (overview["step"].is_null()) {
    return {};
  }
  return fmt::format("{}/{}", overview["step"].count(), total > 0 ? std::to_string(total) : "?");
}

Value best_text(const Value& overview) {
  const std::string metric = review::best_metric_of(overview);
  return metric.empty()
             ? Value()
             : Value(fmt::format("{} {}{}", metric, brief_text(review::field_of(overview, "best")),
                                 overview["best"].is_null() ? " (latest)" : ""));
}

Row row_for_people(const Value& overview) {
  const Value age = review::field_of(overview, "age");
  return {overview["folder"],
          overview["stalled"] == Value(true) ? Value("stalled") : overview["state"],
          steps_text(overview), best_text(overview),
          age.is_null() ? age : Value(rough_duration(std::max(age.real(), 0.0)))};
}

Row row_for_spreadsheet(const Value& overview) {
  const Value& started = overview["started"];
  return {overview["folder"],
          overview["name"],
          overview["group"],
          overview["state"],
          overview["step"],
          overview["total_steps"],
          overview["best"]["metric"],
          overview["best"]["value"],
          started.is_null() ? started : Value(os::local_time("%Y-%m-%d %H:%M:%S", started.real())),
          overview["seconds"]};
}

// What the user sorts or filters by is shown too, unless it has a column already.
std::vector<std::string> further_columns(const Arguments& arguments) {
  std::vector<std::string> columns = arguments.show;
  std::vector<std::string> mentioned{arguments.sort};
  for (const std::string& condition : arguments.where) {
    mentioned.push_back(review::key_of_condition(condition));
  }
  for (const std::string& key : mentioned) {
    const bool is_standard = key.empty() || key == "folder" || key == "state" || key == "step" ||
                             key == "best" || key == "age" || key == "started";
    if (!is_standard && !arguments.csv && std::ranges::count(columns, key) == 0) {
      columns.push_back(key);
    }
  }
  return columns;
}

std::vector<Row> listing(const std::vector<Value>& overviews, const Arguments& arguments) {
  const std::vector<std::string> further = further_columns(arguments);
  std::vector<Row> rows{arguments.csv
                            ? Row{"folder", "name", "group", "state", "step", "total_steps",
                                  "best_metric", "best", "started", "seconds"}
                            : Row{"folder", "state", "step", "best", "age"}};
  rows.front().insert(rows.front().end(), further.begin(), further.end());
  for (const Value& overview : overviews) {
    Row& row =
        rows.emplace_back(arguments.csv ? row_for_spreadsheet(overview) : row_for_people(overview));
    for (const std::string& key : further) {
      row.push_back(review::field_of(overview, key));
    }
  }
  return rows;
}

}  // namespace

int ls_command(const Arguments& arguments) {
  std::vector<std::string> folders = arguments.folders;
  if (folders.empty()) {
    folders.emplace_back(os::exists("runs") ? "runs" : ".");
  }
  std::vector<Value> overviews = review::read_overviews(folders);
  const bool found_any = !overviews.empty();
  review::require_key(overviews, arguments.sort);
  for (const std::string& key : arguments.show) {
    review::require_key(overviews, key);
  }
  review::keep_where(overviews, arguments.where);
  review::sort_by(overviews, arguments.sort, arguments.reverse);

  if (arguments.json) {
    print(to_json(Value::list_of(overviews)) + "\n");
  } else if (arguments.csv) {
    print(as_csv(listing(overviews, arguments)));
  } else if (overviews.empty()) {
    inform(found_any ? "no run matches"
                     : "there are no runs in " + folders.front() +
                           "; `stoker run CONFIG` makes one under runs/");
  } else {
    print(as_columns(listing(overviews, arguments)));
  }
  return 0;
}

}  // namespace stoker::cli
