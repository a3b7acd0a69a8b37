#include "storage/journal/metrics.hpp"

#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::cli {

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
  warn_of_damaged_lines(damaged, folder.events());
  return 0;
}

}  // namespace stoker::cli
