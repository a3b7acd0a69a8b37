#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace stoker::os {

// Those that mean "save and stop". SIGHUP is left out under nohup.
std::vector<int> stop_signals();

// Turns SIGPIPE and SIGXFSZ into errors of the write that would have raised them.
void ignore_write_signals();

// "SIGTERM"
std::string signal_name(int number);

// Blocks signals and hands them to a main loop instead. Make it before any thread.
class SignalQueue {
 public:
  explicit SignalQueue(const std::vector<int>& numbers);

  const Fd& fd() const { return fd_; }

  // Waits no longer than `timeout_seconds`.
  std::optional<int> next(double timeout_seconds = 0) const;

 private:
  Fd fd_;
};

}  // namespace stoker::os
