#include "supervisor/keeper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <optional>

#include "link/launch.hpp"
#include "os/clock.hpp"
#include "os/reaper.hpp"
#include "os/signals.hpp"
#include "os/spawn.hpp"

namespace stoker::supervisor {
namespace {

// Not if stderr is a full pipe: the exit must not wait for a reader.
void say_if_possible(const std::string& text) {
  pollfd wanted{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&wanted, 1, 0) > 0) {
    os::write_fully(STDERR_FILENO, "stoker: " + text + "\n");
  }
}

class Keeper {
 public:
  explicit Keeper(const std::vector<std::string>& arguments) : signals_(keeper_signals()) {
    os::Launch launch{.program = os::own_program,
                      .arguments = {"stoker", std::string(link::role_flag), "supervisor", "0",
                                    std::to_string(::getpid())},
                      .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                      .blocked_signals = supervisor_signals(),
                      .own_process_group = true};
    launch.arguments.insert(launch.arguments.end(), arguments.begin(), arguments.end());
    supervisor_ = os::spawn(launch);
  }

  int run() {
    const std::optional<os::Exit> exit = wait_for_supervisor();
    for (const pid_t stuck : reaper_.end_descendants()) {
      say_if_possible(fmt::format(
          "warning: process {} is stuck in the kernel, and will end when that lets it go", stuck));
    }
    if (exit && exit->signal == 0) {
      return exit->code;
    }
    say_if_possible(fmt::format(
        "error: the supervisor {}; a run continues from its last checkpoint with `stoker resume`",
        exit ? exit->text() : "did not end at once, and was killed"));
    return 1;
  }

 private:
  static std::vector<int> keeper_signals() {
    std::vector<int> signals = supervisor_signals();
    signals.insert(signals.end(), {SIGTSTP, SIGCONT});
    return signals;
  }

  // Nothing if it ignores an abort.
  std::optional<os::Exit> wait_for_supervisor() {
    while (!abort_deadline_ || os::steady_seconds() < *abort_deadline_) {
      if (const std::optional<int> signal = signals_.next(abort_deadline_ ? 0.05 : 3600)) {
        handle(*signal);
      }
      while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
        if (exit->pid == supervisor_) {
          return exit;
        }
      }
    }
    return std::nullopt;
  }

  void handle(int signal) {
    if (signal == SIGTSTP) {
      // The terminal reaches only our own process group.
      ::kill(-supervisor_, SIGSTOP);
      std::raise(SIGSTOP);
    } else if (signal == SIGCONT) {
      ::kill(-supervisor_, SIGCONT);
    } else if (signal == abort_signal || (signal == SIGINT && is_second_interrupt())) {
      ::kill(supervisor_, abort_signal);
      abort_deadline_ = abort_deadline_.value_or(os::steady_seconds() + 1);
    } else if (signal != SIGCHLD) {
      ::kill(supervisor_, signal);
    }
  }

  // One Ctrl-C can come twice: from the terminal, and passed on by a wrapper such as `timeout`.
  bool is_second_interrupt() {
    constexpr double echo_seconds = 0.1;
    const double now = os::steady_seconds();
    first_interrupt_time_ = first_interrupt_time_.value_or(now);
    return now - *first_interrupt_time_ > echo_seconds;
  }

  os::SignalQueue signals_;
  os::Reaper reaper_;
  pid_t supervisor_ = 0;
  std::optional<double> first_interrupt_time_;
  std::optional<double> abort_deadline_;
};

}  // namespace

std::vector<int> supervisor_signals() {
  std::vector<int> signals = os::stop_signals();
  signals.insert(signals.end(), {SIGCHLD, abort_signal});
  return signals;
}

int run_keeper(const std::vector<std::string>& arguments) { return Keeper(arguments).run(); }

}  // namespace stoker::supervisor
