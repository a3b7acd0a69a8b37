#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/printing/output.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/training.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::cli {

int resume_command(const Arguments& arguments, supervisor::Context& context) {
  context.heartbeat.begin("opening " + arguments.target, {launch::unconfigured_setup_seconds});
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
  launch::adopt_launch_code("", folder.path());
  return launch::train({folder.config(), arguments.overrides, folder.path(), true, arguments.debug,
                        arguments.debugger, arguments.words, arguments.data_moved},
                       context);
}

}  // namespace stoker::cli
