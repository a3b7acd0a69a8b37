#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "storage/journal/mailbox.hpp"

namespace stoker::cli {

int stacks_command(const Arguments& arguments) {
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const std::optional<Value> reply = journal::ask_run(folder, "stacks");
  if (!reply) {
    throw bad_input(fmt::format("{} is not running; the stacks of any crash or hang are in {}",
                                folder.path().string(), folder.incidents().string()));
  }
  print(printable((*reply)["text"].text()));
  return 0;
}

}  // namespace stoker::cli
