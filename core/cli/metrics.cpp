#include "journal/metrics.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "journal/run_folder.hpp"

namespace stoker::cli {
namespace {

// A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
std::string csv_cell(const std::string& text) {
  const std::string cell = (text.find_first_of("=+-@\t\r") == 0 ? "'" : "") + printable(text);
  return cell.find_first_of(",;\"\n\t") == std::string::npos
             ? cell
             : '"' + join(split(cell, '"'), "\"\"") + '"';
}

}  // namespace

int metrics_command(const Arguments& arguments) {
  constexpr std::size_t piece_bytes = 65536;
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const bool csv = arguments.format == "csv";
  std::string rows = csv ? "step,name,value\n" : "";
  const std::uint64_t damaged = journal::visit_surviving_metrics(
      folder.events(), [&](std::uint64_t step, const std::string& name, const Value& value) {
        if (csv) {
          rows += fmt::format("{},{},{}\n", step, csv_cell(name), number_text(value.real()));
        } else {
          rows += to_json(Value::table({{"step", step}, {"name", name}, {"value", value}})) + "\n";
        }
        if (rows.size() >= piece_bytes) {
          print(std::exchange(rows, {}));
        }
      });
  print(rows);
  if (damaged > 0) {
    os::write_fully(STDERR_FILENO, printable(fmt::format("stoker: warning: skipped {} in {}\n",
                                                         counted(damaged, "damaged line"),
                                                         folder.events().string())));
  }
  return 0;
}

}  // namespace stoker::cli
