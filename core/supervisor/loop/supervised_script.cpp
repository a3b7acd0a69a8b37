// What the supervisor does only for a script.
#include "supervisor/loop/supervisor.hpp"

namespace stoker::supervisor {

void Supervisor::on(unsigned /*node*/, event::ScriptEnded ended) {
  if (is_undecided()) {
    run_end_.script_status = std::max(run_end_.script_status.value_or(0), ended.status);
    if (++ended_nodes_ == nodes_.count()) {
      if (lifecycle_.stop_signal() == 0) {
        script_saves_->commit_last();
      }
      take_script_checkpoints(commit_seconds);
      if (const std::string& failure = script_saves_->failure();
          lifecycle_.stop_signal() != 0 && !failure.empty()) {
        decide(lifecycle_.on_abort(failure));
      }
      lifecycle_.on_rank_finished(lifecycle_.stop_signal(), "", now());
    }
  }
}

void Supervisor::on(unsigned node, const event::LoaderLost& lost) {
  ++run_end_.progress.replaced_loaders;
  file_report(*log_, lost.details, "replacing it", nodes_.other_nodes_than(node));
}

void Supervisor::watch_script() {
  if (process_plan_.debug || lifecycle_.stop_signal() != 0) {
    return;
  }
  const IdleTimes idle = nodes_.idle_times();
  if (const auto finding = script_watchdog_->observe(idle)) {
    nodes_.report_stall(*finding, idle.progress);
  }
}

void Supervisor::on(unsigned /*node*/, event::ScriptRestored restored) {
  if (!snapshots_.latest() || snapshots_.latest()->id.step != restored.step) {
    lifecycle_.on_checkpoint(restored.step);
    run_end_.progress.checkpoint_step =
        restored.step > 0 ? std::optional(restored.step) : std::nullopt;
  }
  recorder_->store_restart_check();
}

// All ranks must save at the same step, since the code that gives their state may use a collective.
void Supervisor::send_with_step(const HeldRequest::Command& command) {
  held_request_ = {command};
  nodes_.send_to_all(command::HoldRanks());
}

void Supervisor::on(unsigned /*node*/, event::RanksHeld held) {
  if (!held_request_) {
    return;
  }
  held_request_->step = std::max(held_request_->step, held.step);
  if (++held_request_->answers == nodes_.count()) {
    const HeldRequest request = *held_request_;
    held_request_.reset();
    std::visit(
        [&](auto command) {
          command.step = request.step;
          nodes_.send_to_all(command);
        },
        request.command);
  }
}

void Supervisor::advance_script_saves() {
  take_script_checkpoints(0);
  if (const auto request = held_request_ ? std::nullopt : script_saves_->take_request(now())) {
    send_with_step(*request);
  }
  if (script_stop_time_ && (!script_saves_->is_asking() || now() >= *script_stop_time_)) {
    if (script_saves_->is_asking()) {
      log_->warn("the script has not come to a point at which it can be saved, and is stopped");
    }
    script_stop_time_.reset();
    nodes_.send_to_all(command::Stop{lifecycle_.stop_signal()});
  }
}

void Supervisor::take_script_checkpoints(double patience_seconds) {
  if (script_saves_) {
    for (const ipc::CheckpointSaved& saved : script_saves_->take_saved(patience_seconds)) {
      on(0, saved);
    }
  }
}

}  // namespace stoker::supervisor
