#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/summary.hpp"
#include "journal/run_folder.hpp"

namespace stoker::cli {
namespace {

// Only the lock can say that a run is alive: run.json can't be told of a kill.
Value status_of(const journal::RunFolder& folder) {
  // In this order, so that a run which ends in between is not taken for a killed one.
  const journal::Published published = journal::read_published(folder);
  const Value summary = folder.read_summary();
  const bool ended = !published.held && summary["state"].text_or("running") != "running";
  const Value& figures = ended ? summary : published.status;

  Value status =
      Value::table({{"name", summary["name"]}, {"state", published.held ? "running" : "failed"}});
  for (const char* key : {"step", "total_steps", "epoch", "restarts"}) {
    status.set(key, figures[key].count_or(0));
  }
  status.set("host", summary["host"]);
  status.set("processes", published.held && published.status.has("processes")
                              ? published.status["processes"]
                              : Value::list());
  if (ended) {
    for (const char* key : {"state", "reason", "result"}) {
      status.set(key, summary[key]);
    }
  } else if (!published.held) {
    status.set("reason",
               summary.is_null()
                   ? "run.json is missing or damaged"
                   : "it was killed, or its machine went down, before it could record its end");
  }
  return status;
}

}  // namespace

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
