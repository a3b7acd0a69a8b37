#pragma once

#include <future>
#include <optional>
#include <thread>

#include "foundation/base/secrets.hpp"
#include "foundation/os/reaper.hpp"
#include "foundation/os/signals.hpp"
#include "supervisor/loop/heartbeat.hpp"
#include "supervisor/output/console.hpp"

namespace stoker::supervisor {

// What the supervisor process has from its start.
struct Context {
  explicit Context(pid_t keeper);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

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
  Heartbeat heartbeat;
  Console console;
  Secrets secrets;

 private:
  void watch_keeper(const std::shared_future<void>& finished) const;

  std::promise<void> finished_;
  std::thread keeper_watch_;
};

}  // namespace stoker::supervisor
