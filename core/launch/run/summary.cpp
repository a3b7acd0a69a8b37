#include "launch/run/summary.hpp"

#include <fmt/core.h>

#include <span>

#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "storage/checkpoint/store.hpp"
#include "storage/journal/record_text.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::launch {

namespace {

std::string recoveries_text(const Value& summary) {
  std::vector<std::string> parts;
  for (const auto& [key, noun] :
       {std::pair("restarts", "restart"), {"replaced_loaders", "replaced loader"}}) {
    if (summary[key].count_or(0) > 0) {
      parts.push_back(counted(summary[key].count(), noun));
    }
  }
  return parts.empty() ? "" : ", after " + join(parts, " and ");
}

std::string skipped_text(const Value& skipped) {
  constexpr std::size_t most_shown = 10;
  std::vector<std::string> sets;
  for (const auto& [set, indices] : skipped.entries()) {
    std::vector<std::string> shown;
    for (const Value& index :
         std::span(indices.items()).first(std::min(indices.items().size(), most_shown))) {
      shown.push_back(std::to_string(index.count()));
    }
    sets.push_back(fmt::format(
        "{} of data.{} ({}{})", counted(indices.items().size(), "sample"), set, join(shown, ", "),
        indices.items().size() > most_shown ? ", ...; all are in run.json" : ""));
  }
  return join(sets, ", ");
}

}  // namespace

std::string summary_text(const Value& summary, const os::Path& folder,
                         std::optional<std::uint64_t> checkpoint_step) {
  const std::string& state = summary["state"].text();
  const Value& script = summary["script"];
  const std::uint64_t total = summary["total_steps"].count();
  std::string text =
      fmt::format("{}: {} at step {}{}{}", summary["name"].text_or("run"), state,
                  summary["step"].count(), total > 0 ? fmt::format(" of {}", total) : "",
                  script.is_null() ? fmt::format(", epoch {}", summary["epoch"].count()) : "");
  text += recoveries_text(summary) + "\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) {
      text += fmt::format("{:<12}{}\n", fmt::format("{}:", label), value);
    }
  };
  const Value& result = summary["result"];
  const os::Path checkpoints = journal::RunFolder(folder).checkpoints();
  add("reason", summary["reason"].text_or(""));
  add("stalled", summary["stall"].text_or(""));
  // A script may log hundreds of metrics, which `stoker metrics` prints.
  constexpr std::size_t most_of_a_script = 8;
  const std::size_t metrics = result["metrics"].entries().size();
  const bool has_only_rate = metrics == 1 && result["metrics"].has("train/lr");
  if (script.is_null() || (metrics <= most_of_a_script && !has_only_rate)) {
    add("result", journal::metrics_text(result["metrics"]));
  }
  add("exact", summary.has("inexact_step")
                   ? fmt::format("no: after a restart, step {} did not repeat its loss",
                                 summary["inexact_step"].count())
                   : "");
  add("skipped", skipped_text(result["skipped"]));
  if (checkpoint_step && (state != "completed" || result.has("checkpoint"))) {
    add("checkpoint", checkpoint::Store(checkpoints).path_of(*checkpoint_step).string());
  }
  if (const Value& best = result["best"]; !best.is_null()) {
    add("best",
        fmt::format("{} ({})", (checkpoints / best["checkpoint"].text()).string(),
                    journal::metrics_text(Value::table({{best["metric"].text(), best["value"]}}))));
  }
  const bool resumes_by_itself = script["restart"] == Value(true) && summary["step"].count() > 0;
  if ((state == "stopped" || state == "failed") && (checkpoint_step || resumes_by_itself)) {
    add("continue", "stoker resume " + shell_word(folder));
  }
  add("folder", folder.string());
  return text;
}

std::string summary_text(const Value& summary, const os::Path& folder) {
  const std::vector<std::uint64_t> steps =
      checkpoint::Store(journal::RunFolder(folder).checkpoints()).steps();
  return summary_text(summary, folder, steps.empty() ? std::nullopt : std::optional(steps.back()));
}

}  // namespace stoker::launch
