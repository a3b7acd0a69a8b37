#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "foundation/os/fd.hpp"

namespace stoker::os {

// Users control a run by these signals.
inline constexpr std::array all_request_signals{SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGTERM};

// Returns those signals, but without SIGHUP under nohup.
const std::vector<int>& request_signals();

// Returns the signal that asks a thread for its stack.
inline int trace_signal() { return SIGRTMAX - 5; }

// Turns SIGPIPE and SIGXFSZ into errors of the write that would have raised them.
void ignore_write_signals();

// Returns a name such as "SIGTERM".
std::string signal_name(int number);

// glibc has gettid and tgkill only from 2.30 on.
inline pid_t thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }
inline void signal_thread(pid_t pid, pid_t thread, int signal) {
  ::syscall(SYS_tgkill, pid, thread, signal);
}

// Starts a thread that blocks all signals except crash signals and trace_signal().
std::thread start_helper_thread(const char* name, std::function<void()> body);

// Blocks signals and queues them for a main loop. Create the queue before starting any thread.
class SignalQueue {
 public:
  explicit SignalQueue(const std::vector<int>& numbers);

  const Fd& fd() const { return fd_; }

  std::optional<int> next(double timeout_seconds = 0) const;

 private:
  Fd fd_;
};

}  // namespace stoker::os
