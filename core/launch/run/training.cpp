#include "launch/run/training.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/preflight/preflight.hpp"
#include "launch/run/folder_run.hpp"
#include "launch/run/folders.hpp"
#include "launch/run/gather_nodes.hpp"
#include "launch/run/git_state.hpp"
#include "launch/run/script_resume.hpp"
#include "supervisor/nodes/follower.hpp"

namespace stoker::launch {
namespace {

using journal::RunFolder;

// Debugging uses no loaders, but config.toml and checkpoints keep data.workers for a later resume.
void set_up_debugging(Prepared& prepared, const std::string& debugger,
                      supervisor::Context& context) {
  prepared.job.debug = true;
  set_process_counts(prepared, 0, prepared.settings.runtime.threads);
  context.console.use_plain_lines();
  if (!debugger.empty()) {
    prepared.debugger = {"sh", "-c", "exec " + debugger + R"( "$@")", "stoker"};
  }
  if (!debugger.empty() || prepared.settings.script) {
    context.heartbeat.leave_interrupts();
  }
}

}  // namespace

int train(TrainingRequest request, supervisor::Context& context) {
  LaunchOptions launch_options{.launcher = cluster::Launcher::from_environment()};
  const cluster::Launcher& launcher = launch_options.launcher;
  // The other nodes get node 0's code only later.
  launch_options.starts_early = launcher.nodes == 1 && !request.debug && request.debugger.empty();
  if (launcher.nodes > 1 && !request.folder && launcher.id.empty()) {
    throw bad_input(
        fmt::format("the {} nodes need a folder to meet in; give one with --out", launcher.nodes));
  }
  if (request.folder) {
    context.heartbeat.begin("opening " + request.folder->string(), {unconfigured_setup_seconds});
    const RunFolder folder(*request.folder);
    if (launcher.nodes == 1) {
      refuse_if_taken(folder, request.may_continue);
    }
    warn_if_from_later_release(folder, context.console);
  }
  if (!request.document) {
    request.document = read_config(context, request.config, request.overrides);
  }
  const config::Node& document = *request.document;
  if (launcher.node == 0 || request.may_continue) {
    restore_from_mirror(context, document, request.may_continue ? request.folder : std::nullopt);
  }
  if (request.folder) {
    context.heartbeat.begin("opening " + request.folder->string(), {unconfigured_setup_seconds});
    launch_options.recall(RunFolder(*request.folder));
  }
  Prepared prepared = [&] {
    ProbeSession session(context);
    return prepare(session, document, launch_options);
  }();
  if (request.folder && request.may_continue && RunFolder(*request.folder).holds_run() &&
      !may_start_again(prepared, RunFolder(*request.folder), context.console)) {
    return 0;
  }
  if (launcher.nodes > 1) {
    request.folder = request.folder.value_or(default_folder(prepared.settings.name, launcher.id));
    gather_nodes(prepared, launcher, *request.folder, context);
  }
  if (request.debug || !request.debugger.empty()) {
    set_up_debugging(prepared, request.debugger, context);
  }
  if (launcher.node > 0) {
    set_folder(prepared, RunFolder(*request.folder));
    return supervisor::follow(context, plan_processes(prepared));
  }
  // The folder is checked once all nodes have joined, so that a refusal ends the other nodes too.
  if (launcher.nodes > 1) {
    refuse_if_taken(RunFolder(*request.folder), request.may_continue);
  }
  constexpr double opening_seconds = git_seconds + 3;
  context.heartbeat.begin(
      "opening the run's folder",
      {std::max(prepared.settings.runtime.setup_seconds, opening_seconds), opening_seconds});
  return run_in_folder(request, std::move(prepared), context);
}

}  // namespace stoker::launch
