#include "supervisor/watching/watchdog.hpp"

#include <algorithm>

namespace stoker::supervisor {
namespace {

bool is_setup(const Watchdog::Observation& observation) {
  using enum ipc::Phase;
  const ipc::Phase phase = observation.phase;
  return !observation.stopped &&
         (phase == starting || phase == saving || phase == in_shutdown_hook ||
          phase == in_destructor || phase == exiting);
}

}  // namespace

void Watchdog::follow(Watched& watched, const Observation& observation, double now) {
  const Observation& last = watched.last;
  const bool is_same =
      observation.generation == last.generation && observation.stopped == last.stopped;
  if (is_same && observation.progress == last.progress) {
    watched.last = observation;
    return;
  }
  if (is_same && !watched.has_timed_out) {
    Pace& pace = paces_[last.phase];
    const double seconds = now - watched.since;
    pace.usual_seconds = 0.9 * pace.usual_seconds.value_or(seconds) + 0.1 * seconds;
    pace.tolerated_seconds = std::max(pace.tolerated_seconds, watched.warned ? seconds : 0);
  }
  // Work that fits between two observations of a waiting thread is never seen, so it counts as 0 s.
  if (is_same && last.phase == observation.phase &&
      (last.phase == ipc::Phase::idle || last.phase == ipc::Phase::waiting_for_data)) {
    auto& usual =
        paces_[last.phase == ipc::Phase::idle ? ipc::Phase::reading : ipc::Phase::training]
            .usual_seconds;
    usual = usual.value_or(0);
  }
  watched = {observation, now};
  all_waiting_since_.reset();
}

double Watchdog::slow_seconds(const Observation& observation, double deadline_seconds) {
  constexpr double shortest_seconds = 5;
  constexpr double without_history_seconds = 60;
  if (observation.stopped) {
    return std::min(shortest_seconds, deadline_seconds / 2);
  }
  const Pace& pace = paces_[observation.phase];
  const double learnt = pace.usual_seconds && !is_setup(observation)
                            ? std::max(shortest_seconds, 10 * *pace.usual_seconds)
                            : without_history_seconds;
  return std::max(std::min(learnt, deadline_seconds / 2), 1.5 * pace.tolerated_seconds);
}

std::optional<Watchdog::Stall> Watchdog::observe(const std::vector<Observation>& observations,
                                                 double now) {
  for (std::size_t number = 0; number < observations.size(); ++number) {
    if (number == watched_.size()) {
      watched_.push_back({observations[number], now});
    }
    follow(watched_[number], observations[number], now);
  }
  bool all_wait = true;
  for (std::size_t number = 0; number < observations.size(); ++number) {
    const Observation& observation = observations[number];
    if (ipc::is_waiting(observation.phase) && !observation.stopped) {
      continue;
    }
    all_wait = false;
    Watched& watched = watched_[number];
    const double seconds = now - watched.since;
    const double deadline = is_setup(observation) ? setup_seconds_ : hang_seconds_;
    const bool is_hang = seconds > deadline;
    if ((is_hang || seconds > slow_seconds(observation, deadline)) &&
        !std::exchange(is_hang ? watched.has_timed_out : watched.warned, true)) {
      return Stall{number, is_hang, is_setup(observation), seconds};
    }
  }
  all_waiting_since_ = all_wait ? all_waiting_since_.value_or(now) : std::optional<double>();

  return std::nullopt;
}

double Watchdog::still_seconds(std::size_t thread, double now) const {
  return thread < watched_.size() ? now - watched_[thread].since : 0;
}

}  // namespace stoker::supervisor
