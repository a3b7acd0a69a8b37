#include "cli/resume_rules.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/toml_writer.hpp"
#include "plugin/shapes.hpp"

namespace stoker::cli {
namespace {

// Only its code knows which of them are paths.
bool is_datasets_arguments(const config::Setting* setting) {
  return setting != nullptr && setting->table.size() == 2 && setting->table.front() == "data" &&
         setting->option.type == config::OptionType::code && setting->option.name != "target";
}

}  // namespace

void refuse_unless_continuable(const Prepared& prepared, const Value& manifest,
                               const os::Path& folder, bool data_moved) {
  const Value& job = prepared.assignment.job;
  std::vector<std::string> differences;
  for (const std::string& key : changed_keys(manifest["fixed"], job["fixed"])) {
    const bool may_name_files = is_datasets_arguments(prepared.config.find(key));
    if (!(may_name_files && data_moved)) {
      differences.push_back(
          fmt::format("{} was {}, and is now {}{}", key, config::toml_value(manifest["fixed"][key]),
                      config::toml_value(job["fixed"][key]),
                      may_name_files ? "; if only its files have moved, add --data-moved" : ""));
    }
  }
  for (const plugin::SetInfo& set : plugin::sets_from(job["sets"])) {
    const Value& before = manifest["data"][set.name];
    const std::string files = set.sources().empty() ? "" : " in " + join(set.sources(), " and ");
    if (before.is_null()) {
      continue;
    }
    if (!changed_keys(before["contents"], set.contents()).empty()) {
      differences.push_back(fmt::format("data.{} had {}, and now has {}{}", set.name,
                                        before["description"].text(), set.text(), files));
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
