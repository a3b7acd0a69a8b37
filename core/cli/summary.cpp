#include "cli/summary.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "journal/run_folder.hpp"
#include "supervisor/console.hpp"

namespace stoker::cli {

std::string summary_text(const Value& summary, const os::Path& folder) {
  const std::string& state = summary["state"].text();
  std::string text = fmt::format("{}: {} at step {} of {}, epoch {}",
                                 summary["name"].text_or("run"), state, summary["step"].count(),
                                 summary["total_steps"].count(), summary["epoch"].count());
  text += summary["restarts"].count() > 0
              ? ", after " + counted(summary["restarts"].count(), "restart") + "\n"
              : "\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) {
      text += fmt::format("{:<12}{}\n", fmt::format("{}:", label), value);
    }
  };
  const Value& result = summary["result"];
  const os::Path checkpoints = journal::RunFolder(folder).checkpoints();
  add("reason", summary["reason"].text_or(""));
  add("result", supervisor::metrics_text(result["metrics"]));
  add("checkpoint",
      result.has("checkpoint") ? (checkpoints / result["checkpoint"].text()).string() : "");
  if (const Value& best = result["best"]; !best.is_null()) {
    add("best", fmt::format("{} ({})", (checkpoints / best["checkpoint"].text()).string(),
                            supervisor::metrics_text(
                                Value::table({{best["metric"].text(), best["value"]}}))));
  }
  add("continue",
      state == "stopped" || state == "failed" ? "stoker resume " + shell_word(folder) : "");
  add("folder", folder.string());
  return text;
}

}  // namespace stoker::cli
