
#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/printing/output.hpp"
#include "launch/run/summary.hpp"
#include "storage/journal/mailbox.hpp"
#include "storage/review/overview.hpp"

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
  print(printable(launch::summary_text(status, folder.path())));
  return status["state"] == Value("stopped") || status["state"] == Value("completed") ? 0 : 1;
}

}  // namespace stoker::cli
