#include "supervisor/nodes/script_node.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"
#include "ipc/kept_code.hpp"
#include "supervisor/script/culprit.hpp"

namespace stoker::supervisor {

ScriptNode::Attempt::Attempt(ScriptNode& node, const command::Start& start)
    : messages(*node.log_),
      processes(
          *node.process_plan_, start,
          {messages.fd().get(), node.context_->temporary_folder(), node.context_->keeper,
           &node.context_->spares, os::path_of_own_fd(*node.snapshots_), node.most_snapshot_bytes_},
          *node.log_, node.now()),
      next_readings_time(node.now() + 1) {}

ScriptNode::ScriptNode(Context& context, const ProcessPlan& process_plan, Log& log,
                       Trackers* trackers, Report report)
    : Node(context, process_plan, log, trackers, std::move(report)) {
  if (process_plan.script->restarts) {
    search_code();
  }
}

void ScriptNode::search_code() {
  if (const auto& search = process_plan_->code_search; !search.empty() && code_search_ == 0) {
    code_search_ = os::spawn({.program = search.front(),
                              .arguments = search,
                              .fds = {-1, -1, -1},
                              .blocked_signals = os::request_signals()});
  }
}

ProcessSet& ScriptNode::start_processes(const command::Start& start) {
  return attempt_.emplace(*this, start).processes;
}

void ScriptNode::drop_processes() {
  constexpr double moment_seconds = 1;
  code_reader_.wait_for_backlog(0, moment_seconds);
  attempt_.reset();
}

void ScriptNode::read(bool to_the_end) {
  Attempt& attempt = *attempt_;
  if (!attempt.stalls) {
    attempt.stalls.emplace(attempt.processes, *monitor_, process_plan_->runtime.hang_seconds,
                           clock_);
  }
  if (attempt.processes.read_output(now(), to_the_end)) {
    attempt.stalls->note_output();
  }
  const std::vector<ScriptError> errors = read_messages(to_the_end);
  if (to_the_end) {
    follow();
    record_speed(true);
  } else if (!errors.empty()) {
    scan(errors);
  }
}

std::vector<ScriptError> ScriptNode::read_messages(bool to_the_end) {
  ScriptMessages::News news = attempt_->messages.read(to_the_end);
  for (const NodeEvent& event : news.events) {
    const auto* restored = std::get_if<event::ScriptRestored>(&event);
    if (std::holds_alternative<event::ScriptCanSave>(event) ||
        (restored != nullptr && restored->step > 0)) {
      can_resume_ = true;
      if (!to_the_end) {
        search_code();
      }
    }
    report_(event);
  }
  if (!news.source_files.empty()) {
    code_reader_.post([files = std::move(news.source_files), time = launch_time_] {
      for (const std::string& file : files) {
        ipc::KeptCode::of_this_process().keep_if_older(file, time);
      }
    });
  }
  return std::move(news.errors);
}

void ScriptNode::follow() {
  Attempt& attempt = *attempt_;
  // A full log blocks a script that prints.
  if (attempt.processes.follow(now()) || log_->is_full()) {
    attempt.stalls->note_progress();
    attempt.mishaps.note_progress(attempt.failed_root ? attempt.failure_time : now());
  }
  // A rank that no scan had found at the time of the request must get it too.
  for (const ChildProcess& child : attempt.processes.all()) {
    child.status->script.snapshot_step = attempt.wanted_snapshot.step;
    std::atomic_ref(child.status->script.snapshot_request) = attempt.wanted_snapshot.number;
  }
  const auto lateness = [](const ChildProcess& child) {
    return std::tuple(
        child.status->script.timed_steps + child.status->script.step == 0 || !trains(child),
        child.rank, -child.of_script.progress_time);
  };
  const ChildProcess& lead = *std::ranges::min_element(attempt.processes.all(), {}, lateness);
  if (trains(lead) && lead.rank <= process_plan_->own_ranks().first) {
    attempt.lead = lead.status->script;
    attempt.processes.board().step = attempt.lead.step;
  }
}

void ScriptNode::watch() {
  constexpr double follow_seconds = 0.05;
  Attempt& attempt = *attempt_;
  if (now() >= attempt.next_follow_time) {
    attempt.next_follow_time = now() + follow_seconds;
    follow();
    // A scan reads all of the machine's processes, so on a busy machine it comes less often.
    const bool is_urgent = attempt.stop || attempt.failed_root || attempt.leftovers_time ||
                           attempt.processes.has_news();
    const double pause =
        is_urgent ? 5 * attempt.scan_seconds : std::max(1.0, 200 * attempt.scan_seconds);
    if (now() >= attempt.scan_time + pause) {
      scan();
    }
    record_speed(false);
  }
  monitor_->end_the_blamed([this](ChildProcess& survivor) {
    if (!attempt_->has_ended) {
      report_failure(monitor_->details_of(survivor, *survivor.incident), false);
    }
  });
  if (looks_for_stalls_ && !attempt.has_ended && !attempt.stop && attempt.stalls->is_due()) {
    scan();
    attempt.stalls->watch();
  }
  if (!attempt.has_ended) {
    report_failure_if_due();
  }
  if (!attempt.has_ended) {
    look_for_the_end();
  }
}

void ScriptNode::record_speed(bool is_last) {
  constexpr double progress_seconds = 0.5;
  constexpr double readings_seconds = 5;
  Attempt& attempt = *attempt_;
  const std::uint64_t step = attempt.processes.board().step;
  if (process_plan_->placement.node == 0 && (is_last || now() >= attempt.next_progress_time)) {
    attempt.next_progress_time = now() + progress_seconds;
    if (const auto window = attempt.for_progress.take(attempt.lead)) {
      const Value spent = Value::table(
          {{"all", window->seconds}, {"data", window->data_seconds}, {"ranks", 0}, {"saving", 0}});
      report_(ipc::ProgressRecord{Value::table({{"type", "progress"},
                                                {"step", step},
                                                {"total_steps", 0},
                                                {"step_seconds", 1 / window->steps_per_second()},
                                                {"data_wait", window->data_share()},
                                                {"spent", spent}})});
    }
  }
  if (is_last || now() >= attempt.next_readings_time) {
    attempt.next_readings_time = now() + readings_seconds;
    Value speeds = Value::table();
    if (const auto window = attempt.for_readings.take(attempt.lead)) {
      speeds.set("speed/steps_per_s", window->steps_per_second());
      speeds.set("speed/data_wait", window->data_share());
    }
    run(command::RecordReadings{step, speeds});
    if (log_->recorder != nullptr) {
      log_->recorder->store_new_code();
    }
  }
}

void ScriptNode::look_for_the_end() {
  constexpr double leftovers_seconds = 1;
  Attempt& attempt = *attempt_;
  if ((attempt.failed_root && !attempt.stop) ||
      std::ranges::any_of(attempt.processes.roots(), &ChildProcess::alive) ||
      (attempt.stop && attempt.stop->awaits(attempt.processes))) {
    return;
  }
  std::vector<std::string> leftovers;
  for (const ChildProcess& child : attempt.processes.all()) {
    if (child.alive && !serves_others(child)) {
      leftovers.push_back(child.who());
    }
  }
  attempt.leftovers_time = attempt.leftovers_time.value_or(now());
  if (!leftovers.empty() && now() < *attempt.leftovers_time + leftovers_seconds) {
    return;
  }
  if (!leftovers.empty()) {
    log_->warn("the script has exited, so what it has left running is ended: " +
               join(leftovers, ", "));
  }
  const FirstCause::Mishap* mishap = attempt.stop ? attempt.mishaps.before(now()) : nullptr;
  // Lightning exits with 1 after Ctrl-C, which is no cause for doubt if Stoker has saved it.
  const bool is_saved = attempt.lead.stops_after_save != 0 &&
                        attempt.messages.saved_request() == attempt.lead.save_request;
  const bool has_error_status =
      !is_saved && attempt.failed_root && attempt.failed_root->shell_status() < 128;
  if (mishap != nullptr && !mishap->is_victim &&
      (mishap->details.kind == "error" || has_error_status)) {
    log_->warn("check that the script has saved, since " + mishap->details.diagnosis);
  }
  attempt.has_ended = true;
  report_(event::ScriptEnded{attempt.failed_root ? attempt.failed_root->shell_status() : 0});
  report_status_soon();
}

void ScriptNode::describe_in(NodeStatus& status) {
  Attempt& attempt = *attempt_;
  status.knows_step = true;
  status.fewest_own_collectives = UINT64_MAX >> 1U;
  status.idle = attempt.has_ended ? IdleTimes::forever()
                : attempt.stalls  ? attempt.stalls->idle_times()
                                  : IdleTimes();
  attempt.stall = status.idle.motion > 0 && !attempt.has_ended ? attempt.stall : "";
  status.stall = attempt.stall;
  bool waits = true;
  for (const ChildProcess& child : attempt.processes.all()) {
    const stoker_script_status& script = child.status->script;
    if (child.alive && (trains(child) || (child.role == "rank" && script.is_launcher == 0))) {
      const std::uint64_t issued = child.stopped_by != 0 ? 0 : script.collectives;
      status.fewest_own_collectives = std::min(status.fewest_own_collectives, issued);
      status.most_own_collectives = std::max(status.most_own_collectives, issued);
      waits = waits && child.stopped_by == 0 && !collective_of(child).empty();
    }
  }
  using enum NodeStatus::Suspect;
  status.suspect = attempt.has_ended ? nobody : waits ? waiting_rank : working_rank;
}

}  // namespace stoker::supervisor
