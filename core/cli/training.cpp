#include "cli/training.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/folder_run.hpp"
#include "cli/folders.hpp"
#include "cli/gathering.hpp"
#include "cli/preflight.hpp"
#include "cli/provenance.hpp"
#include "supervisor/follower.hpp"

namespace stoker::cli {
namespace {

using journal::RunFolder;

// The run's config.toml and checkpoints keep their workers, for a later resume.
void set_up_debugging(supervisor::Assignment& assignment, const std::string& debugger,
                      supervisor::Surroundings& surroundings) {
  assignment.debug = true;
  assignment.job.debug = true;
  set_crew_size(assignment, 0, assignment.settings.runtime.threads);
  surroundings.console.use_plain_lines();
  if (!debugger.empty()) {
    assignment.debugger = {"sh", "-c", "exec " + debugger + R"( "$@")", "stoker"};
    surroundings.pulse.leave_interrupts();
  }
}

}  // namespace

int train(TrainingRequest request, supervisor::Surroundings& surroundings) {
  Situation situation{.launcher = cluster::Launcher::from_environment()};
  const cluster::Launcher& launcher = situation.launcher;
  if (launcher.nodes > 1 && !request.folder && launcher.id.empty()) {
    throw bad_input(
        fmt::format("the {} nodes need a folder to meet in; give one with --out", launcher.nodes));
  }
  if (request.folder) {
    surroundings.pulse.begin("opening " + request.folder->string(), {unconfigured_setup_seconds});
    const RunFolder folder(*request.folder);
    if (launcher.nodes == 1) {
      refuse_if_taken(folder, request.may_continue);
    }
    warn_if_from_later_release(folder, surroundings.console);
    situation.recall(folder);
  }
  Prepared prepared = prepare(surroundings, request.config, request.overrides, situation);
  if (launcher.nodes > 1) {
    request.folder =
        request.folder.value_or(default_folder(prepared.assignment.settings.name, launcher.id));
    gather_nodes(prepared, launcher, *request.folder, surroundings);
  }
  if (request.debug || !request.debugger.empty()) {
    set_up_debugging(prepared.assignment, request.debugger, surroundings);
  }
  if (launcher.node > 0) {
    set_folder(prepared.assignment, RunFolder(*request.folder));
    return supervisor::follow(surroundings, prepared.assignment);
  }
  // Only now, so that the other nodes end with us, instead of waiting for us.
  if (launcher.nodes > 1) {
    refuse_if_taken(RunFolder(*request.folder), request.may_continue);
  }
  constexpr double opening_seconds = git_seconds + 3;
  surroundings.pulse.begin(
      "opening the run's folder",
      {std::max(prepared.assignment.settings.runtime.setup_seconds, opening_seconds),
       opening_seconds});
  return run_in_folder(request, std::move(prepared), surroundings);
}

}  // namespace stoker::cli
