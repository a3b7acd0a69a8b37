#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/run/delivery.hpp"
#include "launch/run/folders.hpp"
#include "storage/journal/writer.hpp"
#include "storage/review/overview.hpp"

namespace stoker::cli {
namespace {

// Without an end record, a killed run would stay "running" on the trackers' servers forever.
void record_end_if_killed(const journal::RunFolder& folder) {
  const Value status = review::status_of(folder);
  if (status["state"] != Value("failed") || folder.read_summary()["state"] != Value("running")) {
    return;
  }
  const journal::RunLock lock(folder);
  journal::Writer writer(folder.events());
  if (!writer.tail().is_end) {
    writer.append(journal::record_line(writer.tail().seq + 1, writer.tail().attempt,
                                       Value::table({{"type", "end"},
                                                     {"state", "failed"},
                                                     {"reason", status["reason"]},
                                                     {"step", status["step"]}})));
    writer.sync();
  }
}

}  // namespace

int sync_command(const Arguments& arguments, supervisor::Context& context) {
  context.heartbeat.begin("opening " + arguments.target, {launch::unconfigured_setup_seconds});
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  const Value summary = folder.read_summary();
  if (!summary.has("id")) {
    throw bad_input(fmt::format("{} is missing or damaged; `stoker resume` writes it anew",
                                folder.summary().string()));
  }
  launch::warn_if_from_later_release(folder, context.console);
  const ipc::Job job = launch::prepare_trackers(context, folder.config(), arguments.overrides);
  if (job.config["trackers"].entries().empty()) {
    throw bad_input(
        fmt::format("the run has no trackers; name one, as in `stoker sync {} "
                    "trackers.mlflow.uri=http://127.0.0.1:5000`",
                    shell_word(folder.path())));
  }
  record_end_if_killed(folder);

  context.outlive_keeper(true);
  supervisor::Log log{&context.console, &context.secrets, nullptr};
  const std::vector<supervisor::Trackers::Result> results =
      supervisor::Trackers(
          launch::trackers_job(job, folder, summary, std::numeric_limits<std::int64_t>::max()),
          context, log)
          .finish(false);
  const std::string text = launch::report_delivery(
      results, folder, arguments.overrides.empty() ? "" : " (with the same overrides)",
      context.console);
  context.console.finish();
  context.outlive_keeper(false);
  context.heartbeat.begin("printing", {});
  const bool has_all =
      std::ranges::all_of(results, [](const auto& each) { return each.rest.reason.empty(); });
  print(printable(text + (has_all ? "everything is delivered\n" : "")));
  return has_all ? 0 : 1;
}

}  // namespace stoker::cli
