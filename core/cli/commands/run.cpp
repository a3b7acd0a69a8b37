#include "cli/commands/commands.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/training.hpp"

namespace stoker::cli {

int run_command(const Arguments& arguments, supervisor::Context& context) {
  const auto folder = arguments.out.empty() ? std::nullopt : std::optional<os::Path>(arguments.out);
  context.heartbeat.begin("reading the kept code", {launch::unconfigured_setup_seconds});
  launch::adopt_launch_code(arguments.code, folder);
  return launch::train({arguments.target, arguments.overrides, folder, arguments.resume,
                        arguments.debug, arguments.debugger, arguments.words, arguments.data_moved},
                       context);
}

}  // namespace stoker::cli
