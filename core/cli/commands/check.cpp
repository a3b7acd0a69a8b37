#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/printing/output.hpp"
#include "host/plugin/shapes.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::cli {

int check_command(const Arguments& arguments, supervisor::Context& context) {
  const launch::Prepared prepared =
      launch::prepare(context, arguments.target, arguments.overrides, {.online = arguments.online});
  print(prepared.config.toml());
  for (const plugin::SetInfo& set : plugin::sets_from(prepared.job.sets)) {
    context.console.show(
        ipc::log_record("info", fmt::format("data.{} has {}", set.name, set.text())));
  }
  context.console.show(ipc::log_record(
      "info", prepared.settings.script ? "no problems found"
                                       : fmt::format("no problems found; the run would take {}",
                                                     prepared.length_text())));
  return 0;
}

}  // namespace stoker::cli
