#include "supervisor/watching/fault_monitor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/network.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {
namespace {

// A process gets this long to exit by itself after it has reported an error.
constexpr double exit_seconds = 5;

// The watchdog sees each child's threads in this order, and then the recorder.
constexpr std::array watched_threads{&ipc::ProcessStatus::main, &ipc::ProcessStatus::relay,
                                     &ipc::ProcessStatus::saver};

std::string last_lines(const std::string& output) {
  constexpr std::size_t most_lines = 20;
  const std::vector<std::string> lines = split(trim(output), '\n');
  std::string text;
  for (std::size_t at = lines.size() - std::min(lines.size(), most_lines); at < lines.size();
       ++at) {
    text += "  " + lines[at] + "\n";
  }
  return text;
}

std::span<const ChildProcess> watched_by_phase(const ProcessSet& children) {
  return children.shows_phases() ? children.all() : std::span<const ChildProcess>();
}

std::string stacks_in_report(const Value& findings, const std::string& kind) {
  std::string stacks = ipc::stacks_text(findings);
  if (!stacks.empty()) {
    return stacks;
  }
  return std::string("None could be taken before the process ended.\n") +
         (kind == "crash" ? "That happens when a thread that a plugin has started overflows its "
                            "stack, or has blocked the signal.\n"
                          : "");
}

Watchdog::Observation observation_of(const ChildProcess& child,
                                     const ipc::ThreadStatus& thread_status) {
  const auto generation = static_cast<std::uint64_t>(child.process.pid);
  const ipc::Phase phase = thread_status.phase();
  if (&thread_status == &child.status->main) {
    return {phase, thread_status.progress(), child.stopped_by != 0, generation};
  }
  const bool rests = phase == ipc::Phase::starting || ipc::is_waiting(phase);
  return {rests ? ipc::Phase::idle : phase, rests ? 0 : thread_status.progress(), false,
          generation};
}

}  // namespace

FaultMonitor::FaultMonitor(ProcessSet& children, const config::RuntimeSettings& runtime,
                           const Log& log, const os::RunningClock& clock, pid_t keeper,
                           const ProcessSet* others)
    : children_(&children),
      runtime_(&runtime),
      log_(&log),
      clock_(&clock),
      watchdog_(runtime.hang_seconds, runtime.setup_seconds),
      resources_(clock.now()),
      stack_requests_(keeper, others) {}

void FaultMonitor::advance() {
  stack_requests_.advance(*children_, clock_->now());
  if (!resources_.is_due(clock_->now())) {
    return;
  }
  for (const std::string& warning : resources_.take_warnings()) {
    log_->warn(warning);
  }
  std::vector<ResourceMonitor::Watched> processes;
  for (const ChildProcess& child : children_->all()) {
    if (child.alive) {
      // A rank's first step allocates its gradients and its optimizer's state.
      const ipc::Phase phase = child.status->main.phase();
      const bool is_first_step = phase == ipc::Phase::training && !child.status->can_be_saved;
      processes.push_back(
          {child.process.pid, child.who(), phase == ipc::Phase::starting || is_first_step});
    }
  }
  resources_.sample(std::move(processes), clock_->now());
}

// A plugin that waits inside the driver shows no waiting phase, but its collectives reveal it.
bool FaultMonitor::waits_in_collective(const ChildProcess& child) const {
  const ipc::Phase phase = child.status->main.phase();
  const ipc::CollectiveLog& log = child.status->collectives;
  const bool computes = phase == ipc::Phase::training || phase == ipc::Phase::evaluating;
  if (child.stopped_by != 0 || (!computes && phase != ipc::Phase::starting)) {
    return false;
  }
  return child.status->own_collectives > fewest_own_collectives_ ||
         (computes && log.has_unfinished() && log.issued() > fewest_collectives_);
}

std::string FaultMonitor::doubt_about(const ChildProcess& child) const {
  const auto is_as_suspect = [&](const ChildProcess& other) {
    return &other != &child && other.alive &&
           other.status->main.phase() == child.status->main.phase() &&
           other.status->own_collectives == child.status->own_collectives;
  };
  return child.stopped_by == 0 && child.status->own_collectives > 0 &&
                 std::ranges::any_of(children_->all(), is_as_suspect)
             ? "; another rank is stuck after as many of the model's collectives, so the culprit "
               "is undetermined"
             : "";
}

std::vector<Watchdog::Observation> FaultMonitor::observations() {
  const Recorder* recorder = log_->recorder;
  // A full log blocks any child that prints or reports, in any phase.
  const bool held_up = log_->is_full();
  ++excuses_;
  std::vector<Watchdog::Observation> seen;
  for (const ChildProcess& child : watched_by_phase(*children_)) {
    const bool excused = held_up || !child.alive || child.incident;
    for (const auto which : watched_threads) {
      // An excused child seems to make progress, so that the others don't look deadlocked.
      seen.push_back(excused ? Watchdog::Observation{ipc::Phase::idle, 0, false, ~excuses_}
                             : observation_of(child, child.status->*which));
    }
    if (Watchdog::Observation& main = *(seen.end() - watched_threads.size());
        !excused && waits_in_collective(child)) {
      main.phase = ipc::Phase::waiting_for_ranks;
      main.generation = ~main.generation;
    }
  }
  if (recorder != nullptr && children_->trains()) {
    // The recorder's short, routine jobs don't count as progress.
    const std::optional<std::uint64_t> job = recorder->job_under_way();
    const bool is_long = std::exchange(recorder_job_, job) == job && job;
    seen.push_back(is_long ? Watchdog::Observation{ipc::Phase::saving, *job + 1}
                           : Watchdog::Observation{ipc::Phase::idle});
  }
  return seen;
}

std::optional<std::string> FaultMonitor::look_for_stalls() {
  const std::optional<Watchdog::Stall> stall = watchdog_.observe(observations(), clock_->now());
  if (!stall) {
    return std::nullopt;
  }
  const config::RuntimeSettings& runtime = *runtime_;
  const char* key = stall->in_setup ? "runtime.setup_timeout" : "runtime.hang_timeout";
  const std::string deadline = fmt::format(
      "{} ({})", exact_duration(stall->in_setup ? runtime.setup_seconds : runtime.hang_seconds),
      key);

  const std::string how_long = stall->is_hang ? deadline : rough_duration(stall->seconds);
  const std::size_t place = stall->culprit / watched_threads.size();
  if (place == watched_by_phase(*children_).size()) {
    const std::string diagnosis = fmt::format("the run's folder, {}, has not responded for {}",
                                              log_->recorder->folder().path().string(), how_long);
    if (stall->is_hang) {
      return diagnosis + "; check its file system";
    }
    log_->warn(fmt::format("{}; the run will fail after {}", diagnosis, deadline));
    return std::nullopt;
  }
  ChildProcess& child = children_->all()[place];
  const ipc::ThreadStatus& thread_status =
      child.status->*watched_threads[stall->culprit % watched_threads.size()];
  const std::string cure =
      child.stopped_by == 0 && thread_status.plugin() != 0
          ? fmt::format("; if that code is only slow, call stoker.progress() in it, or raise {}",
                        key)
          : "";
  if (stall->is_hang) {
    Incident hang = hang_of(*children_, child, thread_status, deadline);
    Failure& diagnosis = hang.fault.failure;
    diagnosis = Failure(diagnosis.kind(), diagnosis.what() + doubt_about(child) + cure);
    blame_and_end(child, std::move(hang));
  } else {
    const std::string text = stall_ = stall_text(*children_, child, thread_status, how_long);
    Value warning = ipc::log_record(
        "warning", fmt::format("{}; it will be ended after {}{}", text, deadline, cure));
    if (children_->trains()) {
      warning.set("alert", "slow");
    }
    log_->record(warning);
    // Without a run's folder the stacks would fill the terminal, and the child may only be slow.
    if (log_->recorder != nullptr || log_->leader != nullptr) {
      log_stacks(text);
    }
  }
  return std::nullopt;
}

std::string FaultMonitor::activities() const {
  std::string text;
  for (const ChildProcess& child : children_->all()) {
    const ipc::ThreadStatus& thread_status = busiest_thread(child);
    const auto own = static_cast<std::uint32_t>(child.status->own_collectives);
    const double seconds =
        children_->shows_phases()
            ? watchdog_.still_seconds(child.status_index * watched_threads.size(), clock_->now())
            : clock_->now() - child.of_script.progress_time;
    text += fmt::format(
        "{}: {}\n", child.who(),
        child.alive
            ? fmt::format(
                  "{}, for {}{}", children_->activity(thread_status), rough_duration(seconds),
                  own > 0 ? fmt::format(", after {} of the model's own", counted(own, "collective"))
                          : "")
            : "gone");
  }
  return text;
}

std::vector<pid_t> FaultMonitor::everyone_from(const ChildProcess& first) const {
  std::vector<pid_t> pids{first.process.pid};
  for (const ChildProcess& child : children_->all()) {
    if (&child != &first) {
      pids.push_back(child.process.pid);
    }
  }
  return pids;
}

void FaultMonitor::blame(ChildProcess& child, Incident incident) const {
  incident.activities = activities();
  child.incident = std::move(incident);
}

void FaultMonitor::blame_and_end(ChildProcess& child, Incident incident) {
  if (child.alive && !child.incident) {
    blame(child, std::move(incident));
    end_after_examination(child, everyone_from(child));
  }
}

void FaultMonitor::end_after_examination(ChildProcess& child, std::vector<pid_t> examined) {
  const auto then = [this, pid = child.process.pid](const Value& stacks) {
    ChildProcess* blamed = children_->find(pid);
    if (blamed == nullptr) {
      return;
    }
    blamed->incident->stacks = stacks;
    blamed->kill_time = clock_->now();
    // A crashed process goes on to its signal's default action, which may be to dump core.
    if (blamed->incident->kind == "crash") {
      blamed->status->crash_examined = !ipc::crash_stack_text(stacks).empty();
      blamed->kill_time = clock_->now() + runtime_->setup_seconds;
      ::kill(pid, SIGCONT);
    }
  };
  stack_requests_.open({std::move(examined), examination_seconds, then});
}

void FaultMonitor::end_the_blamed(const std::function<void(ChildProcess&)>& on_surviving) {
  // A killed process may also take a while to free a lot of memory.
  constexpr double dying_seconds = 10;
  for (ChildProcess& child : children_->all()) {
    if (!child.alive || !child.kill_time || clock_->now() < *child.kill_time) {
      continue;
    }
    ProcessSet::kill(child);
    if (clock_->now() > *child.kill_time + dying_seconds) {
      child.alive = false;
      child.incident->fault.survives_kill = true;
      on_surviving(child);
    }
  }
}

void FaultMonitor::on_pause(const os::Pause& pause) {
  ChildProcess* child = children_->find(pause.pid);
  if (child == nullptr) {
    return;
  }
  child->stopped_by = pause.signal;
  if (pause.signal == 0 || child->status->crash_signal == 0) {
    return;
  }
  if (child->incident && child->incident->kind == "crash" && child->kill_time) {
    ::kill(pause.pid, SIGCONT);  // it had been stopped from outside, before it stopped itself
  } else if (!child->incident) {
    blame(*child, crash_of(*children_, *child, clock_->now()));
    end_after_examination(*child, {pause.pid});
  }
}

void FaultMonitor::on_error(ChildProcess& child, const Failure& failure) {
  if (!child.incident) {
    blame(child, error_of(*children_, child, failure));
    child.kill_time = clock_->now() + exit_seconds;
  }
}

Incident FaultMonitor::explain_death(ChildProcess& child, const os::Exit& exit) {
  if (!child.incident) {
    const bool for_memory = (exit.signal == SIGKILL || exit.signal == os::Exit::unknown_signal) &&
                            resources_.was_killed_for_memory(exit.pid);
    blame(child, death_of(*children_, child, exit, for_memory, clock_->now()));
  }
  return *std::exchange(child.incident, std::nullopt);
}

void FaultMonitor::examine(const ChildProcess& culprit, Incident incident, double most_seconds,
                           TakeDetails then) {
  incident.activities = activities();
  stack_requests_.open({everyone_from(culprit), most_seconds,
                        [details = details_of(culprit, incident),
                         then = std::move(then)](const Value& stacks) mutable {
                          details.stacks = stacks_in_report(stacks, details.kind);
                          then(details);
                        }});
}

void FaultMonitor::explain_lateness(const ChildProcess& child, const std::string& what,
                                    TakeDetails then) {
  constexpr double brief_seconds = 2;
  examine(child, lateness_of(*children_, child, what), brief_seconds, std::move(then));
}

void FaultMonitor::watch_motion(std::vector<pid_t> pids, std::vector<pid_t> background,
                                double seconds, std::function<void(const Value& findings)> then) {
  stack_requests_.open({std::move(pids), seconds + examination_seconds, std::move(then), seconds,
                        std::move(background)});
}

std::string FaultMonitor::last_output() const {
  std::string output;
  for (const ChildProcess& child : children_->all()) {
    if (!trim(child.last_output).empty()) {
      output += child.who() + "\n" + last_lines(child.last_output);
    }
  }
  return output.empty() ? "None.\n" : output;
}

IncidentDetails FaultMonitor::details_of(const ChildProcess& culprit,
                                         const Incident& incident) const {
  std::string trends;
  for (const ChildProcess& child : children_->all()) {
    trends += child.who() + "\n" + resources_.trends_text(child.process.pid, clock_->now());
  }
  return {.kind = incident.kind,
          .role = culprit.role,
          .number = culprit.number,
          .process = culprit.log_name(),
          .step = children_->board().step,
          .diagnosis = incident.fault.failure.what(),
          .crash_stack = ipc::crash_stack_text(incident.stacks),
          .host = os::host_name(),
          .activities = incident.activities,
          .stacks = stacks_in_report(incident.stacks, incident.kind),
          .trends = trends,
          .output = last_output()};
}

void FaultMonitor::take_stacks(std::function<void(const std::string& text)> then) {
  stack_requests_.open(
      {{}, examination_seconds, [this, then = std::move(then)](const Value& stacks) {
         then(printable(activities() + "\n" + ipc::stacks_text(stacks)));
       }});
}

void FaultMonitor::log_stacks(const std::string& heading) {
  take_stacks([this, heading](const std::string& text) { log_->add_stacks(heading, text); });
}

}  // namespace stoker::supervisor
