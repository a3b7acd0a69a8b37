#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/summary.hpp"
#include "journal/mailbox.hpp"
#include "os/clock.hpp"
#include "review/overview.hpp"

namespace stoker::cli {

int stop_command(const Arguments& arguments) {
  constexpr double recording_seconds = 60;
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  if (const std::optional<Value> reply = journal::ask_run(folder, "stop")) {
    const double deadline = os::steady_seconds() + (*reply)["seconds"].real() + recording_seconds;
    while (journal::read_published(folder).held && os::steady_seconds() < deadline) {
      os::sleep_seconds(0.02);
    }
  }
  const Value status = review::status_of(folder);
  print(printable(summary_text(status, folder.path())));
  return status["state"] == Value("stopped") || status["state"] == Value("completed") ? 0 : 1;
}

}  // namespace stoker::cli
