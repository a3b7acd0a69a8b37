#include "supervisor/script/stall_observer.hpp"

namespace stoker::supervisor {

StallObserver::StallObserver(ScriptProcesses& processes, FaultMonitor& monitor, double hang_seconds,
                             const os::RunningClock& clock)
    : processes_(&processes),
      monitor_(&monitor),
      hang_seconds_(hang_seconds),
      clock_(&clock),
      progress_time_(clock.now()),
      output_time_(clock.now()),
      rank_motion_time_(clock.now()) {
  rest();
}

void StallObserver::note_progress() {
  progress_time_ = rank_motion_time_ = clock_->now();
  rest();
}

void StallObserver::rest() {
  constexpr double longest_rest_seconds = 5;
  next_watch_time_ = clock_->now() + std::min(hang_seconds_ / 10, longest_rest_seconds);
  still_seconds_ = 0;
  for (const ChildProcess& child : processes_->all()) {
    child.status->script.watch = STOKER_WATCH_NOTHING;
  }
}

void StallObserver::watch() {
  const std::vector<ChildProcess>& all = processes_->all();
  const bool waits_for_data = std::ranges::any_of(all, [](const ChildProcess& child) {
    return child.alive && child.status->script.activity == STOKER_SCRIPT_WAITING_FOR_DATA;
  });
  // Reading a frame's variables has side effects, so it waits until the script is in danger.
  const int watch =
      still_seconds_ > hang_seconds_ / 4 ? STOKER_WATCH_VARIABLES : STOKER_WATCH_STACKS;
  std::vector<pid_t> pids;
  std::vector<pid_t> background;
  for (const ChildProcess& child : all) {
    if (!child.alive) {
      continue;
    }
    child.status->script.watch = watch;
    pids.push_back(child.process.pid);
    // A launcher polls its ranks, and a tracker's helper is of no use to a rank that awaits data.
    const ChildProcess* parent = processes_->parent_of(child);
    const bool is_beside_data =
        waits_for_data && child.role == "helper" && parent != nullptr && trains(*parent);
    const bool waits_for_ranks = !trains(child) && std::ranges::any_of(all, [&](const auto& each) {
      return each.alive && trains(each) && processes_->is_below(each, child);
    });
    if (is_beside_data || waits_for_ranks) {
      background.push_back(child.process.pid);
    }
  }
  constexpr double shortest_seconds = 0.2;
  is_watching_ = true;
  monitor_->watch_motion(pids, background, std::clamp(hang_seconds_ / 8, shortest_seconds, 1.0),
                         [this, count = pids.size(), start = clock_->now()](const Value& findings) {
                           conclude(findings, count, start);
                         });
}

void StallObserver::conclude(const Value& findings, std::size_t subjects, double start_time) {
  is_watching_ = false;
  const bool has_ranks = std::ranges::any_of(processes_->all(), trains);
  // If the examiner has failed, nothing is known, and the script counts as healthy.
  bool moves = findings.items().size() < subjects || progress_time_ > start_time;
  for (const Value& found : findings.items()) {
    moves = moves || found["moves"].boolean();
    if (ChildProcess* child = processes_->find(static_cast<pid_t>(found["pid"].integer()))) {
      child->of_script.waits_for_device = found["waits_for_device"].boolean();
      if (found["moves"].boolean() && (!has_ranks || child->role != "helper")) {
        rank_motion_time_ = clock_->now();
      }
    }
  }
  if (moves) {
    rest();
  } else {
    // A watch may wait behind other examinations, and the variables must be compared before an end.
    still_seconds_ += std::min(clock_->now() - start_time, hang_seconds_ / 4);
  }
}

IdleTimes StallObserver::idle_times() const {
  const double now = clock_->now();
  return {now - progress_time_, now - output_time_, still_seconds_, now - rank_motion_time_};
}

}  // namespace stoker::supervisor
