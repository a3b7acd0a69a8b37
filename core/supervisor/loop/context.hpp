#pragma once

#include <future>
#include <optional>
#include <thread>

#include "foundation/base/secrets.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/reaper.hpp"
#include "foundation/os/signals.hpp"
#include "supervisor/loop/heartbeat.hpp"
#include "supervisor/output/console.hpp"
#include "supervisor/processes/spares.hpp"

namespace stoker::supervisor {

// The state that the supervisor process has from its start, whatever the command.
struct Context {
  explicit Context(pid_t keeper);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Returns a pending request signal or abort_signal. The keeper's death counts as abort_signal.
  std::optional<int> next_signal() const;
  bool keeper_lives() const;
  std::string abort_reason() const;

  // By default the supervisor dies with the keeper, even if it is blocked. While it has children or
  // a run's end to record, it must outlive the keeper, for Timeouts::seconds_to_answer() at most.
  void outlive_keeper(bool outlives);

  // Returns a folder that is removed with outlive_keeper(false), or "" if none can be made.
  os::Path temporary_folder();

  pid_t keeper;
  double launch_time;
  os::SignalQueue signals;
  os::Reaper reaper;
  Heartbeat heartbeat;
  Console console;
  Secrets secrets;
  Spares spares;

 private:
  void watch_keeper(const std::shared_future<void>& finished) const;

  std::optional<os::TemporaryFolder> temporary_folder_;
  std::promise<void> finished_;
  std::thread keeper_watch_;
};

}  // namespace stoker::supervisor
