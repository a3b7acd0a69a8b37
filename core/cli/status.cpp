#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/summary.hpp"
#include "journal/run_folder.hpp"
#include "review/overview.hpp"

namespace stoker::cli {

int status_command(const Arguments& arguments) {
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const Value status = review::status_of(folder);
  if (arguments.json) {
    print(to_json(status) + "\n");
    return 0;
  }
  std::string text = summary_text(status, folder.path());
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
