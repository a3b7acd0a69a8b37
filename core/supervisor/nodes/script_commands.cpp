// What a script's node does when it is told to stop or to save.
#include <fmt/core.h>

#include <csignal>

#include "foundation/os/signals.hpp"
#include "supervisor/nodes/script_node.hpp"

namespace stoker::supervisor {

void ScriptNode::run(const command::Stop& stop) {
  if (!attempt_->stop) {
    attempt_->processes.board().stop_signal = stop.signal;
    attempt_->stop.emplace(stop.signal);
    attempt_->next_follow_time = attempt_->scan_time = -1;
  }
}

void ScriptNode::set_held(bool is_held) {
  for (const ChildProcess& child : attempt_->processes.all()) {
    std::atomic_ref(child.status->script.is_held) = is_held ? 1 : 0;
  }
}

void ScriptNode::run(const command::HoldRanks& /*hold*/) {
  if (attempt_->processes.has_news()) {
    scan();
  }
  // A rank shows its step before it looks at the hold, so none can pass a step that we don't see.
  set_held(true);
  const std::vector<ChildProcess>& all = attempt_->processes.all();
  std::uint64_t step = 0;
  for (const ChildProcess& child : all) {
    step = std::max(step, trains(child) ? std::atomic_ref(child.status->script.step).load() : 0);
  }
  // A single rank needn't wait for a step that others have yet to reach.
  const bool is_alone =
      process_plan_->placement.nodes == 1 && std::ranges::count_if(all, trains) == 1;
  report_(event::RanksHeld{is_alone ? 0 : step + 1});
}

void ScriptNode::run(const command::SaveScript& save) {
  attempt_->processes.board().stop_signal = save.stop_signal;
  for (const ChildProcess& child : attempt_->processes.all()) {
    stoker_script_status& script = child.status->script;
    // One rank may have begun the previous save, and wait for another that has yet to.
    if (script.save_step != save.step) {
      script.previous_save_step = script.save_step;
      std::atomic_ref(script.save_step) = save.step;
    }
    script.stops_after_save = save.stop_signal;
    std::atomic_ref(script.save_request) = save.request;
  }
  set_held(false);
}

void ScriptNode::run(const command::TakeSnapshot& take) {
  attempt_->wanted_snapshot = {take.number, take.step};
  follow();
  set_held(false);
}

void ScriptNode::run(const command::Save& save) {
  bool is_handled = false;
  for (const ChildProcess& child : attempt_->processes.all()) {
    if (child.alive && child.role == "rank" && handles(child, save.signal)) {
      ::kill(child.process.pid, save.signal);
      is_handled = true;
    }
  }
  if (!is_handled && !can_resume_ && process_plan_->placement.node == 0) {
    log_->warn(fmt::format("the script has no handler for {}, so nothing is saved",
                           os::signal_name(save.signal)));
  }
}

}  // namespace stoker::supervisor
