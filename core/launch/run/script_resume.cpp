#include "launch/run/script_resume.hpp"

#include <fmt/core.h>

#include "foundation/printing/output.hpp"
#include "launch/run/launch_code.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::launch {

bool may_start_again(const Prepared& prepared, const journal::RunFolder& folder,
                     supervisor::Console& console) {
  const Value before = folder.read_summary();
  const std::optional<config::ScriptSettings>& script = prepared.settings.script;
  if (!before.is_null() && before.has("script") != script.has_value()) {
    throw bad_input(fmt::format(
        "{} holds the run of a {}, which a {} can't continue; choose another folder",
        folder.path().string(), script ? "model" : "script", script ? "script" : "model"));
  }
  if (!script) {
    return true;
  }
  if (before["state"] == Value("completed") &&
      before["settings"]["script.command"] == prepared.config.shown_values()["script.command"]) {
    console.show(ipc::log_record(
        "info", "the script has completed already; to run it again, choose another folder"));
    return false;
  }
  const bool has_checkpoint = !checkpoint::Store(folder.checkpoints()).steps().empty();
  if (!script->restarts && !(script->may_restart && has_checkpoint) && is_requeued(folder)) {
    throw bad_input(fmt::format(
        "Slurm has requeued this job, but starting the script over could overwrite its results; if "
        "it resumes by itself, set script.restart = true, or run `stoker resume {}`",
        shell_word(folder.path())));
  }
  if (!script->restarts && !has_checkpoint && !journal::read_published(folder).held) {
    console.show(ipc::log_record(
        "info",
        "Stoker has no checkpoint of this script, so it starts over unless it loads its own"));
  }
  return true;
}

}  // namespace stoker::launch
