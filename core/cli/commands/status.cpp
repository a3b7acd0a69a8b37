#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "launch/run/summary.hpp"
#include "storage/journal/run_folder.hpp"
#include "storage/review/overview.hpp"

namespace stoker::cli {

int status_command(const Arguments& arguments) {
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const Value status = review::status_of(folder);
  if (arguments.json) {
    print(to_json(status) + "\n");
    return 0;
  }
  std::string text = launch::summary_text(status, folder.path());
  for (const Value& process : status["processes"].items()) {
    const std::string rank =
        process["rank"].is_null()
            ? ""
            : fmt::format("{}{}", process["role"] == Value("rank") ? " " : " of ",
                          process["rank"].count());
    text += fmt::format("  {:<13} pid {:<8} {}{}\n", process["role"].text() + rank,
                        process["pid"].count(), process["phase"].text(),
                        process["host"] == status["host"] ? "" : ", on " + process["host"].text());
  }
  print(printable(text));
  return 0;
}

}  // namespace stoker::cli
