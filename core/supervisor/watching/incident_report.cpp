#include "supervisor/watching/incident_report.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::supervisor {
namespace {

std::string report_text(const IncidentDetails& details, const std::string& consequence,
                        const OtherNodes& background) {
  return printable(fmt::format(
      "{}.\n\n"
      "Consequence: {}\nStep:        {}\nTime:        {}\nHost:        {}\nStoker:      {}\n\n"
      "== Processes\n{}{}\n{}== Stacks\n{}\n"
      "== Memory (resident, without mapped files) and open files\n{}\n== Last output\n{}",
      details.diagnosis, consequence, details.step, os::local_time("%Y-%m-%d %H:%M:%S %z"),
      details.host, version(), details.activities, background.activities,
      background.collectives.empty() ? "" : "== Collectives\n" + background.collectives + "\n",
      details.stacks, details.trends, details.output));
}

}  // namespace

void file_report(Log& log, const IncidentDetails& details, const std::string& consequence,
                 const OtherNodes& background) {
  Value record = Value::table({{"type", "incident"},
                               {"kind", details.kind},
                               {"role", details.role},
                               {"number", details.number},
                               {"step", details.step},
                               {"verdict", details.diagnosis},
                               {"stack", details.crash_stack},
                               {"consequence", consequence}});
  if (log.recorder == nullptr) {
    // Without a run's folder there is no report, so a hang's stacks go to the console.
    if (details.kind == "hang") {
      log.console->pass_through(printable(details.stacks));
    }
    log.record(record);
    return;
  }
  const std::string name = fmt::format("{:03}-{:03}-{}-{}.txt", log.attempt, ++log.reports,
                                       details.process, details.kind);
  record.set("report", name);
  // The report is written before its record, since the record makes trackers look for the file.
  log.recorder->write_incident(name, report_text(details, consequence, background));
  log.record(record);
  log.console->show(ipc::log_record(
      "info", "the report is " + (log.recorder->folder().incidents() / name).string()));
}

}  // namespace stoker::supervisor
