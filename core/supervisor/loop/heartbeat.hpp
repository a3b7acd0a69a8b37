// Shared memory in which the supervisor shows the keeper that it is not stuck itself.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "foundation/os/memory.hpp"

namespace stoker::supervisor {

// How long the supervisor may go without a heartbeat.
struct Timeouts {
  double seconds = 0;  // 0 means no limit, as when a pager holds up the output
  // This is 0 while there is nothing to save or record. A stop signal then just ends the process.
  double seconds_after_signal = 0;

  double seconds_to_answer() const { return seconds_after_signal > 0 ? seconds_after_signal : 1; }
};

class Heartbeat {
 public:
  Heartbeat() : Heartbeat(os::make_shared_memory("stoker-heartbeat")) {}
  explicit Heartbeat(os::Fd memory);

  const os::Fd& fd() const { return memory_; }

  // The supervisor calls these.
  void beat() const { ++shared().beats; }
  void begin(std::string_view activity, Timeouts timeouts) const;
  // Sets the status that the keeper returns, even if the keeper has to kill the supervisor.
  void settle_exit_status(int status) const { shared().exit_status_plus_one = status + 1; }
  // Makes the keeper ignore Ctrl-C, which then belongs to a debugger.
  void leave_interrupts() const { shared().leaves_interrupts = true; }

  // Names a temporary folder that the keeper removes, in case the supervisor is killed.
  void leave_to_keeper(const std::string& folder) const;

  // The keeper calls these.
  std::string temporary_folder() const { return shared().temporary_folder.data(); }
  std::uint64_t beats() const { return shared().beats; }
  std::string activity() const;
  Timeouts timeouts() const { return {shared().seconds, shared().seconds_after_signal}; }
  std::optional<int> exit_status() const;
  bool leaves_interrupts() const { return shared().leaves_interrupts; }

 private:
  struct Shared {
    std::atomic<std::uint64_t> beats;
    std::atomic<double> seconds;
    std::atomic<double> seconds_after_signal;
    std::atomic<int> exit_status_plus_one;
    std::atomic<bool> leaves_interrupts;
    std::array<char, 1024> activity;
    std::array<char, 4096> temporary_folder;
  };

  Shared& shared() const { return *reinterpret_cast<Shared*>(mapping_.data()); }

  os::Fd memory_;
  os::Mapping mapping_;
};

}  // namespace stoker::supervisor
