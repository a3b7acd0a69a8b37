#include "launch/run/resume_rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/redaction.hpp"
#include "config/targets.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "host/plugin/fingerprint.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::launch {
namespace {

// Only a dataset's own code knows which of its arguments are paths.
bool may_be_a_move(const config::Setting& setting, const Value& before, const Value& now) {
  return setting.table.size() == 2 && setting.table.front() == "data" &&
         std::ranges::is_permutation(config::targets_in(before), config::targets_in(now));
}

void add_changed_keys(const Prepared& prepared, const Value& stored, bool data_moved,
                      std::vector<std::string>& differences) {
  for (const auto& [key, now] : prepared.job.identity.fixed.entries()) {
    if (!stored.has(key)) {
      continue;
    }
    const Value& before = stored[key];
    const config::Setting* setting = prepared.config.find(key);
    const bool is_code = setting != nullptr && setting->option.type == config::OptionType::code;
    const auto add = [&, &key = key, &now = now](std::string_view advice) {
      differences.push_back(fmt::format("{} was {}, and is now {}{}", key,
                                        config::toml_value(before), config::toml_value(now),
                                        advice));
    };
    if (before == now) {
      if (is_code && config::reorders_a_dict(before, now, setting->option.name == "args")) {
        add("; Python gets a table's keys in their order");
      }
    } else if (!is_code || !may_be_a_move(*setting, before, now)) {
      add("");
    } else if (!data_moved) {
      add("; if only its files have moved, add --data-moved");
    }
  }
}

// A field's classes may have been unknown when the checkpoint was made.
bool has_same_contents(plugin::SetInfo set, const Value& before) {
  const std::vector<Value>& fields = before["fields"].items();
  for (std::size_t field = 0; field < std::min(fields.size(), set.fields.size()); ++field) {
    if (fields[field]["classes"].count_or(0) == 0) {
      set.fields[field].classes = 0;
    }
  }
  return agrees(before, set.contents());
}

std::optional<std::string> change_of(const plugin::SetInfo& set, const Value& before,
                                     const std::string& now, bool data_moved) {
  const std::string files = set.sources().empty() ? "" : " in " + join(set.sources(), " and ");
  if (!has_same_contents(set, before["contents"])) {
    const std::string& had = before["description"].text();
    return had != set.text()
               ? fmt::format("data.{} had {}, and now has {}{}", set.name, had, set.text(), files)
               : fmt::format(
                     "data.{} has other samples, since the splits of its source have changed",
                     set.name);
  }
  const std::string& fingerprint = before["fingerprint"].text();
  if (!plugin::fingerprints_agree(fingerprint, now, data_moved)) {
    const char* advice = "";
    if (plugin::fingerprints_agree(fingerprint, now, true)) {
      advice = "; if its files were only touched, or written again as they were, add --data-moved";
    } else if (plugin::without_parts(now).empty()) {
      advice = "; if it is meant to change, give the dataset a `fingerprint` method";
    }
    return fmt::format(
        "the data of data.{}{} has changed: its fingerprint was '{}', and is now '{}'{}", set.name,
        files, trim(fingerprint), trim(now), advice);
  }
  if (!plugin::fingerprints_agree(before["order"].text_or(""), set.order)) {
    return fmt::format(
        "data.{} comes in another order, since its sampler or its labels have changed", set.name);
  }
  return std::nullopt;
}

}  // namespace

void refuse_unless_continuable(const Prepared& prepared, const Value& manifest,
                               const os::Path& folder, bool data_moved) {
  // Only a script's ranks know its data, and how many they are.
  if (prepared.settings.script) {
    return;
  }
  std::vector<std::string> differences;
  const ipc::Job& job = prepared.job;
  add_changed_keys(prepared, config::ignoring_secrets(manifest["fixed"], job.identity.fixed),
                   data_moved, differences);
  for (const plugin::SetInfo& set : plugin::sets_from(prepared.job.sets)) {
    // The job's fingerprint has no secrets, unlike the set's own.
    const Value& now = job.identity.data[set.name];
    const Value before = config::ignoring_secrets(manifest["data"][set.name], now);
    if (const auto change = before.is_null()
                                ? std::nullopt
                                : change_of(set, before, now["fingerprint"].text(), data_moved)) {
      differences.push_back(*change);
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

}  // namespace stoker::launch
