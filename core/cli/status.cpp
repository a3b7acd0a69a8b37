#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/summary.hpp"
#include "journal/run_folder.hpp"

namespace stoker::cli {

int status_command(const Arguments& arguments) {
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const Value status = status_of(folder);
  if (arguments.json) {
    print(to_json(status) + "\n");
    return 0;
  }
  std::string text = summary_text(status, folder.path());
  for (const Value& process : status["processes"].items()) {
    text += fmt::format("  {:<11} pid {:<8} {}\n", process["role"].text(), process["pid"].count(),
                        process["phase"].text());
  }
  print(printable(text));
  return 0;
}

}  // namespace stoker::cli
