// Helper programs, started by the host: host.spawn({{"ffmpeg", "-i", path}}).wait(60).
#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <stoker/cpp/error.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace stoker {

namespace detail {

inline std::vector<const char*> null_terminated(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size() + 1);
  std::transform(texts.begin(), texts.end(), pointers.begin(),
                 [](const std::string& text) { return text.c_str(); });
  return pointers;
}

}  // namespace detail

// abi/host.h explains the members.
struct Command {
  std::vector<std::string> arguments;
  std::vector<std::string> environment{};
  int input = -1;
  int output = -1;
  int errors = -1;
  bool takes_signals = false;
};

// Owns a helper process. The destructor kills the process if it is still running.
class Helper {
 public:
  Helper(const stoker_host* host, const Command& command) {
    const std::vector<const char*> arguments = detail::null_terminated(command.arguments);
    const std::vector<const char*> environment = detail::null_terminated(command.environment);
    const stoker_command raw{
        sizeof(stoker_command), arguments.data(), environment.data(),           command.input,
        command.output,         command.errors,   command.takes_signals ? 1 : 0};
    detail::throwing(host->spawn, host, &raw, &pid_);
  }
  Helper(Helper&& other) noexcept : pid_(other.pid_), status_(std::exchange(other.status_, -1)) {}
  Helper& operator=(Helper&& other) noexcept {
    std::swap(pid_, other.pid_);
    std::swap(status_, other.status_);
    return *this;
  }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    send(SIGKILL);
    wait(1);
  }

  std::int32_t pid() const { return pid_; }

  void send(int signal) const {
    if (!status_) {
      ::kill(pid_, signal);
    }
  }

  // Returns the exit status, which is 128 + N after signal N, and -1 if other code has reaped the
  // process. Returns nothing after the timeout, which doesn't count time spent suspended.
  std::optional<int> wait(double timeout_seconds) {
    using Clock = std::chrono::steady_clock;
    using Seconds = std::chrono::duration<double>;
    Clock::time_point before = Clock::now();
    for (Seconds pause(50e-6); !collect() && timeout_seconds > 0;
         pause = std::min(2 * pause, Seconds(0.01))) {
      std::this_thread::sleep_for(pause);
      const Clock::time_point now = Clock::now();
      timeout_seconds -= std::min(Seconds(now - std::exchange(before, now)).count(), 0.1);
    }
    return status_;
  }

 private:
  bool collect() {
    int raw = 0;
    if (const pid_t found = status_ ? 0 : ::waitpid(pid_, &raw, WNOHANG); found < 0) {
      status_ = -1;
    } else if (found > 0) {
      status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    }
    return status_.has_value();
  }

  std::int32_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace stoker
