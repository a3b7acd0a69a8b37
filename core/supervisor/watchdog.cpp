#include "supervisor/watchdog.hpp"

#include <algorithm>

namespace stoker::supervisor {
namespace {

bool is_setup(const Watchdog::Sighting& sighting) {
  using enum link::Phase;
  const link::Phase phase = sighting.phase;
  return !sighting.stopped && (phase == starting || phase == saving || phase == in_shutdown_hook ||
                               phase == in_destructor || phase == exiting);
}

}  // namespace

void Watchdog::follow(Watched& watched, const Sighting& sighting, double now) {
  const Sighting& last = watched.last;
  const bool is_same = sighting.generation == last.generation && sighting.stopped == last.stopped;
  if (is_same && sighting.progress == last.progress) {
    watched.last = sighting;
    return;
  }
  if (is_same && !watched.condemned) {
    Pace& pace = paces_[last.phase];
    const double seconds = now - watched.since;
    pace.usual_seconds = 0.9 * pace.usual_seconds.value_or(seconds) + 0.1 * seconds;
    pace.tolerated_seconds = std::max(pace.tolerated_seconds, watched.warned ? seconds : 0);
  }
  // Work that fits between two looks at a waiting thread is never seen itself.
  if (is_same && last.phase == sighting.phase &&
      (last.phase == link::Phase::idle || last.phase == link::Phase::waiting_for_data)) {
    auto& usual =
        paces_[last.phase == link::Phase::idle ? link::Phase::reading : link::Phase::training]
            .usual_seconds;
    usual = usual.value_or(0);
  }
  watched = {sighting, now};
  all_waiting_since_.reset();
}

double Watchdog::slow_seconds(const Sighting& sighting, double deadline_seconds) {
  constexpr double shortest_seconds = 5;
  constexpr double without_history_seconds = 60;
  if (sighting.stopped) {
    return std::min(shortest_seconds, deadline_seconds / 2);
  }
  const Pace& pace = paces_[sighting.phase];
  const double learnt = pace.usual_seconds && !is_setup(sighting)
                            ? std::max(shortest_seconds, 10 * *pace.usual_seconds)
                            : without_history_seconds;
  return std::max(std::min(learnt, deadline_seconds / 2), 1.5 * pace.tolerated_seconds);
}

std::optional<Watchdog::Stall> Watchdog::observe(const std::vector<Sighting>& sightings,
                                                 double now) {
  for (std::size_t number = 0; number < sightings.size(); ++number) {
    if (number == watched_.size()) {
      watched_.push_back({sightings[number], now});
    }
    follow(watched_[number], sightings[number], now);
  }
  bool all_wait = true;
  for (std::size_t number = 0; number < sightings.size(); ++number) {
    const Sighting& sighting = sightings[number];
    if (link::is_waiting(sighting.phase) && !sighting.stopped) {
      continue;
    }
    all_wait = false;
    Watched& watched = watched_[number];
    const double seconds = now - watched.since;
    const double deadline = is_setup(sighting) ? setup_seconds_ : hang_seconds_;
    const bool is_hang = seconds > deadline;
    if ((is_hang || seconds > slow_seconds(sighting, deadline)) &&
        !std::exchange(is_hang ? watched.condemned : watched.warned, true)) {
      return Stall{number, is_hang, is_setup(sighting), seconds};
    }
  }
  all_waiting_since_ = all_wait ? all_waiting_since_.value_or(now) : std::optional<double>();

  return std::nullopt;
}

double Watchdog::still_seconds(std::size_t thread, double now) const {
  return thread < watched_.size() ? now - watched_[thread].since : 0;
}

}  // namespace stoker::supervisor
