#include "cli/resume_rules.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "plugin/shapes.hpp"

namespace stoker::cli {

void refuse_unless_continuable(const Prepared& prepared, const Value& manifest,
                               const os::Path& folder) {
  const Value& job = prepared.assignment.job;
  std::vector<std::string> differences;
  for (const auto& [key, now] : job["fixed"].entries()) {
    const Value& before = manifest["fixed"][key];
    if (!before.is_null() && before != now) {
      differences.push_back(
          fmt::format("{} was {}, and is now {}", key, before.text(), now.text()));
    }
  }
  for (const plugin::SetInfo& set : plugin::sets_from(job["sets"])) {
    const Value& before = manifest["data"][set.name];
    const std::string files = set.sources().empty() ? "" : " in " + join(set.sources(), " and ");
    if (before.is_null()) {
      continue;
    }
    if (before["contents"].text() != set.text()) {
      differences.push_back(fmt::format("data.{} had {}, and now has {}{}", set.name,
                                        before["contents"].text(), set.text(), files));
    } else if (before["fingerprint"].text() != set.fingerprint) {
      differences.push_back(fmt::format(
          "the data of data.{}{} has changed: its fingerprint was '{}', and is now '{}'", set.name,
          files, before["fingerprint"].text(), set.fingerprint));
    } else if (before["order"].text_or("") != set.order) {
      differences.push_back(fmt::format(
          "data.{} comes in another order, since its sampler or its labels have changed",
          set.name));
    }
  }
  if (prepared.total_steps > 0 && prepared.total_steps < manifest["step"].count()) {
    differences.push_back(
        fmt::format("it has made {}, but train.epochs or train.steps now allows only {}",
                    counted(manifest["step"].count(), "step"), prepared.total_steps));
  }
  if (!differences.empty()) {
    throw bad_input(
        fmt::format("the run in {} cannot continue from its checkpoint:\n  {}\nUndo that, or start "
                    "a new run in another folder.",
                    folder.string(), join(differences, "\n  ")));
  }
}

}  // namespace stoker::cli
