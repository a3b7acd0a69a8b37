#include "cli/commands.hpp"
#include "cli/training.hpp"

namespace stoker::cli {

int run_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  const auto folder = arguments.out.empty() ? std::nullopt : std::optional<os::Path>(arguments.out);
  return train({arguments.target, arguments.overrides, folder, arguments.resume, arguments.debug,
                arguments.debugger, arguments.words, arguments.data_moved},
               surroundings);
}

}  // namespace stoker::cli
