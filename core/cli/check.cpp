#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/preflight.hpp"
#include "plugin/shapes.hpp"

namespace stoker::cli {

int check_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  const Prepared prepared =
      prepare(surroundings, arguments.target, arguments.overrides, {.online = arguments.online});
  print(prepared.config.toml());
  for (const plugin::SetInfo& set : plugin::sets_from(prepared.assignment.job.sets)) {
    surroundings.console.show(
        link::log_record("info", fmt::format("data.{} has {}", set.name, set.text())));
  }
  surroundings.console.show(link::log_record(
      "info", fmt::format("no problems found; the run would take {}", prepared.length_text())));
  return 0;
}

}  // namespace stoker::cli
