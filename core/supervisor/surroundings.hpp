#pragma once

#include <future>
#include <optional>
#include <thread>

#include "base/secrets.hpp"
#include "os/reaper.hpp"
#include "os/signals.hpp"
#include "supervisor/console.hpp"
#include "supervisor/pulse.hpp"

namespace stoker::supervisor {

// What the supervisor process has from its start.
struct Surroundings {
  explicit Surroundings(pid_t keeper);
  Surroundings(const Surroundings&) = delete;
  Surroundings& operator=(const Surroundings&) = delete;
  ~Surroundings();

  // A request, or abort_signal, as which the keeper's death counts too.
  std::optional<int> next_signal() const;
  bool keeper_lives() const;
  std::string abort_reason() const;

  // By default the process dies with the keeper, even if it is blocked. While it has children, or a
  // run's end to record, it must not. It then has as long as it has to answer a signal.
  void outlive_keeper(bool outlives) const;

  pid_t keeper;
  double launch_time;
  os::SignalQueue signals;
  os::Reaper reaper;
  Pulse pulse;
  Console console;
  Secrets secrets;

 private:
  void watch_keeper(const std::shared_future<void>& finished) const;

  std::promise<void> finished_;
  std::thread keeper_watch_;
};

}  // namespace stoker::supervisor
