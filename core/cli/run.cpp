#include "cli/commands.hpp"
#include "cli/launch_code.hpp"
#include "cli/preflight.hpp"
#include "cli/training.hpp"

namespace stoker::cli {

int run_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  const auto folder = arguments.out.empty() ? std::nullopt : std::optional<os::Path>(arguments.out);
  surroundings.pulse.begin("reading the kept code", {unconfigured_setup_seconds});
  adopt_launch_code(arguments.code, folder);
  return train({arguments.target, arguments.overrides, folder, arguments.resume, arguments.debug,
                arguments.debugger, arguments.words, arguments.data_moved},
               surroundings);
}

}  // namespace stoker::cli
