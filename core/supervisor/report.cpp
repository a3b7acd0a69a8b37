#include "supervisor/report.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/version.hpp"
#include "link/examination.hpp"
#include "os/clock.hpp"
#include "os/network.hpp"

namespace stoker::supervisor {
namespace {

std::string last_lines(const std::string& output) {
  constexpr std::size_t most_lines = 20;
  const std::vector<std::string> lines = split(trim(output), '\n');
  std::string text;
  for (std::size_t at = lines.size() - std::min(lines.size(), most_lines); at < lines.size();
       ++at) {
    text += "  " + lines[at] + "\n";
  }
  return text;
}

std::string report_text(const IncidentDetails& dossier, const std::string& consequence,
                        const Background& background) {
  return printable(fmt::format(
      "{}.\n\n"
      "Consequence: {}\nStep:        {}\nTime:        {}\nHost:        {}\nStoker:      {}\n\n"
      "== Processes\n{}{}\n{}== Stacks\n{}\n"
      "== Memory (resident, without mapped files) and open files\n{}\n== Last output\n{}",
      dossier.verdict, consequence, dossier.step, os::local_time("%Y-%m-%d %H:%M:%S %z"),
      dossier.host, version(), dossier.scene, background.scene,
      background.collectives.empty() ? "" : "== Collectives\n" + background.collectives + "\n",
      dossier.stacks, dossier.trends, dossier.output));
}

}  // namespace

IncidentDetails dossier_on(const Member& culprit, const Incident& incident, const Crew& crew,
                           const Vitals& vitals, double now) {
  std::string trends;
  std::string output;
  for (const Member& member : crew.members()) {
    trends += member.who() + "\n" + vitals.trends_text(member.process.pid, now);
    if (!trim(member.last_output).empty()) {
      output += member.who() + "\n" + last_lines(member.last_output);
    }
  }
  std::string stacks = link::stacks_text(incident.stacks);
  if (stacks.empty()) {
    stacks = "None could be taken before the process ended.\n";
    stacks += incident.kind == "crash" ? "That happens when a thread that a plugin has started "
                                         "overflows its stack, or has blocked the signal.\n"
                                       : "";
  }
  return {.kind = incident.kind,
          .role = culprit.role,
          .number = culprit.number,
          .process = culprit.log_name(),
          .step = crew.board().step,
          .verdict = incident.trouble.failure.what(),
          .crash_stack = link::crash_stack_text(incident.stacks),
          .host = os::host_name(),
          .scene = incident.scene,
          .stacks = stacks,
          .trends = trends,
          .output = output.empty() ? "None.\n" : output};
}

void file_report(Log& log, const IncidentDetails& dossier, const std::string& consequence,
                 const Background& background) {
  Value record = Value::table({{"type", "incident"},
                               {"kind", dossier.kind},
                               {"role", dossier.role},
                               {"number", dossier.number},
                               {"step", dossier.step},
                               {"verdict", dossier.verdict},
                               {"stack", dossier.crash_stack},
                               {"consequence", consequence}});
  if (log.recorder == nullptr) {
    // There is no report to hold them.
    if (dossier.kind == "hang") {
      log.console->pass_through(printable(dossier.stacks));
    }
    log.record(record);
    return;
  }
  const std::string name = fmt::format("{:03}-{:03}-{}-{}.txt", log.attempt, ++log.reports,
                                       dossier.process, dossier.kind);
  record.set("report", name);
  // Before its record, which sends trackers to look for it.
  log.recorder->write_incident(name, report_text(dossier, consequence, background));
  log.record(record);
  log.console->show(link::log_record(
      "info", "the report is " + (log.recorder->folder().incidents() / name).string()));
}

}  // namespace stoker::supervisor
