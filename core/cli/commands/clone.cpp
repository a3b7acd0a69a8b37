#include "launch/run/clone.hpp"

#include "cli/commands/commands.hpp"

namespace stoker::cli {

int clone_command(const Arguments& arguments, supervisor::Context& context) {
  return launch::run_clone(arguments.target, arguments.python, arguments.words, context);
}

}  // namespace stoker::cli
