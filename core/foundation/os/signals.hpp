#pragma once

#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "foundation/os/fd.hpp"

namespace stoker::os {

// Those by which a run is asked to stop, or to do something else. SIGHUP is left out under nohup.
const std::vector<int>& request_signals();

// Asks a thread for its stack.
int trace_signal();

// Turns SIGPIPE and SIGXFSZ into errors of the write that would have raised them.
void ignore_write_signals();

// "SIGTERM"
std::string signal_name(int number);

// A thread that leaves requests to others, but whose crash and stack can be seen.
std::thread start_helper_thread(const char* name, std::function<void()> body);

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
