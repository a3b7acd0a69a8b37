#include "supervisor/report.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/version.hpp"
#include "link/examination.hpp"
#include "os/clock.hpp"
#include "os/spawn.hpp"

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

}  // namespace

std::string report_text(const Incident& incident, const std::string& consequence, const Crew& crew,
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
  return printable(fmt::format(
      "{}.\n\n"
      "Consequence: {}\nStep:        {}\nTime:        {}\nHost:        {}\nStoker:      {}\n\n"
      "== Processes\n{}\n== Stacks\n{}\n"
      "== Memory (resident, without mapped files) and open files\n{}\n== Last output\n{}",
      incident.trouble.failure.what(), consequence, crew.board().step.load(),
      os::local_time("%Y-%m-%d %H:%M:%S %z"), os::host_name(), version(), incident.scene, stacks,
      trends, output.empty() ? "None.\n" : output));
}

}  // namespace stoker::supervisor
