// What a script's node does about deaths, exceptions and stalls.
#include <fmt/core.h>

#include <csignal>

#include "foundation/base/units.hpp"
#include "foundation/os/signals.hpp"
#include "supervisor/nodes/script_node.hpp"
#include "supervisor/script/culprit.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {

void ScriptNode::scan(const std::vector<ScriptError>& errors) {
  Attempt& attempt = *attempt_;
  std::vector<pid_t> others = lasting_children();
  others.insert(others.end(), {code_search_, monitor_->examiner().value_or(0)});
  const double start = os::steady_seconds();
  ScriptProcesses::Changes changes = attempt.processes.scan(others, now());
  attempt.scan_seconds = os::steady_seconds() - start;
  attempt.scan_time = now();
  follow();
  for (const os::Pause& pause : changes.pauses) {
    monitor_->on_pause(pause);
  }
  // A kill or a crash comes before the exceptions that it causes, and an exception before its exit.
  const auto turn_of = [&](const os::Exit& exit) {
    const ChildProcess& child = *attempt.processes.find(exit.pid);
    return std::pair(exit.signal == 0 || child.status->has_exited, child.role == "helper");
  };
  std::ranges::stable_sort(changes.exits, {}, turn_of);
  auto next = changes.exits.begin();
  for (; next != changes.exits.end() && !turn_of(*next).first; ++next) {
    note_death(*attempt.processes.find(next->pid), *next);
  }
  for (const std::vector<ScriptError>& some : {errors, read_messages(false)}) {
    std::ranges::for_each(some, [this](const ScriptError& error) { note_error(error); });
  }
  for (; next != changes.exits.end(); ++next) {
    note_death(*attempt.processes.find(next->pid), *next);
  }
  attempt.processes.forget_the_dead();
  if (attempt.stop) {
    attempt.stop->advance(attempt.processes);
  }
}

void ScriptNode::note_death(ChildProcess& child, const os::Exit& exit) {
  child.alive = false;
  report_status_soon();
  if (exit.clean() && !child.incident) {
    return;
  }
  const Incident incident = monitor_->explain_death(child, exit);
  if (child.status->script.is_replaceable != 0) {
    const ChildProcess* rank = attempt_->processes.parent_of(child);
    if (attempt_->stalls) {
      attempt_->stalls->note_progress();
    }
    if (rank != nullptr && rank->alive && !attempt_->stop && !attempt_->failed_root) {
      report_(event::LoaderLost{monitor_->details_of(child, incident)});
    }
    return;
  }
  // Helpers fail and are terminated in healthy scripts too, and most show nothing on the board.
  const bool is_grave = incident.kind == "memory" || incident.kind == "crash" ||
                        (incident.kind == "kill" && is_python(child) && !child.status->has_exited);
  if (child.role != "helper" || is_grave) {
    attempt_->mishaps.add({exit.pid, now(), monitor_->details_of(child, incident)});
  }
}

void ScriptNode::note_error(const ScriptError& error) {
  if (const ChildProcess* child = attempt_->processes.find(error.pid)) {
    const std::uint64_t step = trains(*child) ? child->status->script.step : 0;
    Incident incident = incident_of(
        attempt_->processes, *child, "error",
        failed(fmt::format("{} failed{} {}", child->who(),
                           step > 0 ? fmt::format(" after step {}", step) : "", error.text)));
    incident.activities = monitor_->activities();
    attempt_->mishaps.add(
        {error.pid, now(), monitor_->details_of(*child, incident), error.is_victim});
  }
}

void ScriptNode::handle_exit(ChildProcess& child, const os::Exit& exit) {
  Attempt& attempt = *attempt_;
  const bool is_root = attempt.processes.is_root(child);
  attempt.processes.read_output(now(), is_root && attempt.processes.roots().size() == 1);
  // A root that was killed is the cause of the errors that the scan finds.
  const bool was_killed = is_root && exit.signal != 0 && !child.status->has_exited;
  if (was_killed) {
    note_death(child, exit);
  }
  scan();
  if (is_root && !was_killed) {
    note_death(child, exit);
  }
  if (is_root && !exit.clean() && !attempt.failed_root) {
    attempt.failed_root = exit;
    attempt.failure_time = now();
  }
}

void ScriptNode::report_failure_if_due() {
  // The rank that has caused a victim's error may still be exiting, or be on another node.
  constexpr double victim_seconds = 2;
  // A scheduler's signal may have reached the script just before it reaches us.
  constexpr double signal_seconds = 0.5;
  const Attempt& attempt = *attempt_;
  const FirstCause::Mishap* first =
      attempt.failed_root ? attempt.mishaps.before(attempt.failure_time) : nullptr;
  if (first == nullptr) {
    return;
  }
  const std::string& kind = first->details.kind;
  // After a stop signal, handlers exit in all sorts of ways, and the other ranks then fail.
  if (attempt.stop && kind != "crash" && kind != "memory" &&
      (attempt.failed_root->signal != SIGKILL || attempt.failed_root->pid != first->pid)) {
    return;
  }
  const int signal = attempt.failed_root->shell_status() - 128;
  const double pause = first->is_victim                                          ? victim_seconds
                       : std::ranges::count(os::all_request_signals, signal) > 0 ? signal_seconds
                                                                                 : 0;
  if (now() < attempt.failure_time + pause) {
    return;
  }
  IncidentDetails details = first->details;
  if (const FirstCause::Mishap* last = attempt.mishaps.of(attempt.failed_root->pid);
      last != nullptr && last != first && details.role == "helper") {
    // A script may try something in a helper, and then fail for a reason of its own.
    if (kind == "error" && last->details.kind == "error" && !last->is_victim) {
      details = last->details;
      details.diagnosis += "; before that, " + first->details.diagnosis;
    } else {
      details.diagnosis += "; then " + last->details.diagnosis;
    }
  }
  details.output = monitor_->last_output();
  report_failure(details, first->is_victim);
}

void ScriptNode::report_failure(const IncidentDetails& details, bool is_victim) {
  attempt_->has_ended = true;
  // The script's own exception would come again.
  const bool is_own_error = (details.kind == "error" || details.kind == "exit") && !is_victim;
  const config::ScriptSettings& script = *process_plan_->script;
  const auto kind = script.restarts || (script.may_restart && can_resume_ && !is_own_error)
                        ? Failure::Kind::transient
                        : Failure::Kind::permanent;
  const int status = attempt_->failed_root ? attempt_->failed_root->shell_status() : 128 + SIGKILL;
  report_(event::ProcessFailed{{.failure = {kind, details.diagnosis}}, "", details, status});
}

void ScriptNode::run(const command::ReportStall& stall) {
  using enum ScriptWatchdog::Finding;
  Attempt& attempt = *attempt_;
  if (attempt.has_ended || std::ranges::none_of(attempt.processes.all(), &ChildProcess::alive)) {
    return;
  }
  const std::string deadline =
      exact_duration(process_plan_->runtime.hang_seconds) + " (runtime.hang_timeout)";
  if (!stall.has_culprit) {
    monitor_->log_stacks("the stall, on node " + std::to_string(process_plan_->placement.node));
    return;
  }
  const auto [child, kind, waiters] = find_culprit(attempt.processes, stall.most_collectives);
  std::string text =
      stall_text(attempt.processes, *child, child->status->main,
                 stall.finding == stands_still ? rough_duration(stall.seconds) : deadline) +
      waiters;
  if (const FirstCause::Mishap* earlier = attempt.mishaps.before(now() - stall.seconds)) {
    text += "; before that, " + earlier->details.diagnosis;
  }
  if (stall.finding == hangs) {
    const char* cure = child->stopped_by != 0 || kind != "hang"
                           ? ""
                           : "; if it only waits for something slow, raise that limit";
    Incident hang = incident_of(attempt.processes, *child, kind, failed(text + cure));
    if (child->status->script.is_replaceable != 0) {
      monitor_->blame_and_end(*attempt.processes.find(child->process.pid), std::move(hang));
      return;
    }
    monitor_->examine(*child, std::move(hang), FaultMonitor::examination_seconds,
                      [this](const IncidentDetails& details) {
                        if (!attempt_->has_ended) {
                          report_failure(details, false);
                        }
                      });
    return;
  }
  attempt.stall = stall.finding == stands_still ? text : "";
  Value warning = ipc::log_record(
      "warning",
      text + (stall.finding == stands_still ? "; it will be ended after " + deadline
                                            : "; the script is still busy, so Stoker lets it run"));
  warning.set("alert", "slow");
  warning.set("step", attempt.processes.board().step.load());
  log_->record(warning);
  monitor_->log_stacks(text);
}

void ScriptNode::run(const command::ExplainLateness& explain) {
  const std::vector<ChildProcess>& all = attempt_->processes.all();
  const auto is_saving = [](const ChildProcess& child) {
    return child.alive && child.of_script.was_signalled &&
           handles(child, child.status->script.stop_signal);
  };
  const ChildProcess& late = *std::ranges::max_element(all, {}, [&](const ChildProcess& child) {
    return std::tuple(is_saving(child), child.alive, child.of_script.was_signalled);
  });
  monitor_->explain_lateness(late, explain.what,
                             [this, saves = is_saving(late)](const IncidentDetails& details) {
                               report_(event::Late{details, saves});
                             });
}

}  // namespace stoker::supervisor
