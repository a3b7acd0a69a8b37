#include "supervisor/watchdog.hpp"

namespace stoker::supervisor {

std::optional<Watchdog::Stall> Watchdog::observe(const std::vector<Sighting>& sightings,
                                                 double now) {
  watched_.resize(sightings.size(), {0, now});
  bool all_waiting_too_long = true;
  for (std::size_t number = 0; number < sightings.size(); ++number) {
    const auto [phase, progress] = sightings[number];
    Watched& watched = watched_[number];
    if (progress != watched.progress) {
      watched = {progress, now};
    }
    const bool in_setup = phase == link::Phase::starting || phase == link::Phase::saving ||
                          phase == link::Phase::exiting;
    const bool overdue = now - watched.since > (in_setup ? setup_seconds_ : hang_seconds_);
    if (overdue && !link::is_waiting(phase)) {
      watched.since = now;  // so that it is reported once
      return Stall{number, in_setup};
    }
    all_waiting_too_long = all_waiting_too_long && overdue;
  }
  return all_waiting_too_long ? std::optional(Stall{}) : std::nullopt;
}

}  // namespace stoker::supervisor
