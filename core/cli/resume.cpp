#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/launch_code.hpp"
#include "cli/output.hpp"
#include "cli/preflight.hpp"
#include "cli/training.hpp"
#include "journal/run_folder.hpp"

namespace stoker::cli {

int resume_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  surroundings.pulse.begin("opening " + arguments.target, {unconfigured_setup_seconds});
  if (journal::is_sweep(arguments.target) && !journal::RunFolder(arguments.target).holds_run()) {
    throw bad_input(fmt::format("{} is a sweep; continue it with `stoker sweep {} --resume`",
                                arguments.target, shell_word(arguments.target)));
  }
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  if (!os::exists(folder.config())) {
    throw bad_input(
        fmt::format("{} is missing; continue with `stoker run CONFIG --out {} --resume`",
                    folder.config().string(), shell_word(folder.path())));
  }
  adopt_launch_code("", folder.path());
  return train({folder.config(), arguments.overrides, folder.path(), true, arguments.debug,
                arguments.debugger, arguments.words, arguments.data_moved},
               surroundings);
}

}  // namespace stoker::cli
