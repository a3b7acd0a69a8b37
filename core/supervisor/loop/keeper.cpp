#include "supervisor/loop/keeper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <optional>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/reaper.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"
#include "ipc/launch.hpp"
#include "supervisor/loop/heartbeat.hpp"

namespace stoker::supervisor {
namespace {

constexpr double keeper_tick_seconds = 0.25;

// Prints nothing if stderr is a full pipe, since the exit must not wait for a reader.
void say_if_possible(const std::string& text) {
  pollfd wanted{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&wanted, 1, 0) > 0) {
    os::write_fully(STDERR_FILENO, "stoker: " + printable(text) + "\n");
  }
}

class Keeper {
 public:
  explicit Keeper(const std::vector<std::string>& arguments) : signals_(keeper_signals()) {
    const os::Fd words = ipc::share_bytes(pack(Value::list_of(arguments)));
    const os::Launch launch{
        .program = os::own_program,
        .arguments = {"stoker", std::string(ipc::role_flag), "supervisor", "0",
                      std::to_string(::getpid())},
        .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, heartbeat_.fd().get(), words.get()},
        .blocked_signals = supervisor_signals(),
        .process_group = 0};

    heartbeat_.begin("starting", {});
    supervisor_ = os::spawn(launch);
    ::prctl(PR_SET_PTRACER, supervisor_);  // for its examiner
  }

  int run() {
    while (!exit_ && kill_reason_.empty()) {
      const std::optional<int> signal = signals_.next(keeper_tick_seconds);
      clock_.tick();
      collect();
      if (signal && !exit_) {
        handle(*signal);
      }
      watch();
    }
    for (const pid_t stuck : reaper_.end_descendants()) {
      say_if_possible(fmt::format(
          "warning: process {} is stuck in the kernel, and will end when that lets it go", stuck));
    }
    if (std::error_code ignored; !heartbeat_.temporary_folder().empty()) {
      std::filesystem::remove_all(heartbeat_.temporary_folder(), ignored);
    }
    if (exit_ && exit_->signal == 0) {
      return exit_->code;
    }
    const std::string what = exit_ ? exit_->text() : kill_reason_ + ", and was killed";
    const std::optional<int> settled = heartbeat_.exit_status();
    if (stop_signal_ != 0 && !settled) {
      say_if_possible(fmt::format("{}: stopped while {}", os::signal_name(stop_signal_),
                                  heartbeat_.activity()));
      return 128 + stop_signal_;
    }
    say_if_possible(
        settled
            ? "warning: after the run's end, the supervisor " + what
            : fmt::format("error: the supervisor {}; `stoker status` shows what a run has saved",
                          what));
    return settled.value_or(1);
  }

 private:
  static std::vector<int> keeper_signals() {
    std::vector<int> signals = supervisor_signals();
    signals.push_back(SIGTSTP);
    return signals;
  }

  void collect() {
    while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
      is_stopped_ = pause->pid == supervisor_ ? pause->signal != 0 : is_stopped_;
    }
    while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
      exit_ = exit->pid == supervisor_ ? exit : exit_;
    }
  }

  void handle(int signal) {
    if (signal == SIGTSTP) {
      // The terminal sends Ctrl-Z only to the keeper's own process group.
      reaper_.signal_descendants(SIGSTOP);
      // SIGSTOP would discard a SIGCONT that has come meanwhile, and the run would stay stopped.
      if (sigset_t pending; ::sigpending(&pending) == 0 && ::sigismember(&pending, SIGCONT) == 0) {
        std::raise(SIGSTOP);
      }
      reaper_.signal_descendants(SIGCONT);
      return;
    }
    if (signal == SIGCHLD || signal == SIGCONT ||
        (signal == SIGINT && heartbeat_.leaves_interrupts())) {
      return;
    }
    const bool aborts = signal == abort_signal || (signal == SIGINT && is_second_interrupt());
    ::kill(supervisor_, aborts ? abort_signal : signal);
    if (is_stopped_) {
      reaper_.signal_descendants(SIGCONT);
    }
    if (aborts) {
      abort_time_ = abort_time_.value_or(clock_.now());
    }
    // SIGUSR1 and SIGUSR2 may mean "save" or "stacks", and can wait until there is a run.
    const bool may_wait =
        (signal == SIGUSR1 || signal == SIGUSR2) && heartbeat_.timeouts().seconds_after_signal == 0;
    if (!unanswered_ && !may_wait) {
      unanswered_ = {signal, clock_.now()};
    }
  }

  // One Ctrl-C can come twice: from the terminal, and passed on by a wrapper such as `timeout`.
  bool is_second_interrupt() {
    constexpr double echo_seconds = 0.1;
    first_interrupt_time_ = first_interrupt_time_.value_or(clock_.now());
    return clock_.now() - *first_interrupt_time_ > echo_seconds;
  }

  void watch() {
    const double now = clock_.now();
    if (const std::uint64_t beats = heartbeat_.beats(); std::exchange(beats_, beats) != beats) {
      beat_time_ = now;
      has_warned_ = false;
      // A heartbeat that is seen in the same tick as the signal may be older than the signal.
      unanswered_ = unanswered_ && unanswered_->time == now ? unanswered_ : std::nullopt;
    }
    const Timeouts timeouts = heartbeat_.timeouts();
    if (abort_time_ && now - *abort_time_ > 1) {
      kill_reason_ = "did not end at once";
    } else if (unanswered_ && now - unanswered_->time > timeouts.seconds_to_answer()) {
      stop_signal_ = timeouts.seconds_after_signal > 0 ? 0 : unanswered_->signal;
      kill_reason_ = fmt::format("did not answer {} while {}", os::signal_name(unanswered_->signal),
                                 heartbeat_.activity());
    } else if (timeouts.seconds > 0) {
      watch_silence(now - beat_time_, timeouts.seconds);
    }
  }

  void watch_silence(double seconds, double most_seconds) {
    constexpr double speak_up_seconds = 10;
    if (seconds <= std::min(speak_up_seconds, most_seconds / 2)) {
      return;
    }
    const std::string what =
        fmt::format("has been {} for {} while {}", is_stopped_ ? "stopped" : "stuck",
                    rough_duration(seconds), heartbeat_.activity());
    if (seconds > most_seconds && is_stopped_) {
      say_if_possible("warning: the supervisor " + what + "; continuing it");
      reaper_.signal_descendants(SIGCONT);
      beat_time_ = clock_.now();
    } else if (seconds > most_seconds) {
      kill_reason_ = what;
    } else if (!std::exchange(has_warned_, true)) {
      say_if_possible("warning: the supervisor " + what);
    }
  }

  struct Passed {
    int signal;
    double time;
  };

  os::SignalQueue signals_;
  os::Reaper reaper_;
  os::RunningClock clock_{keeper_tick_seconds};
  Heartbeat heartbeat_;
  pid_t supervisor_ = 0;
  std::optional<os::Exit> exit_;
  std::string kill_reason_;  // why the supervisor must be killed
  int stop_signal_ = 0;      // the signal that it is killed for, if it had nothing to save
  bool is_stopped_ = false;
  std::uint64_t beats_ = 0;
  double beat_time_ = 0;
  bool has_warned_ = false;
  std::optional<Passed> unanswered_;
  std::optional<double> first_interrupt_time_;
  std::optional<double> abort_time_;
};

}  // namespace

std::vector<int> supervisor_signals() {
  std::vector<int> signals = os::request_signals();
  signals.insert(signals.end(), {SIGCHLD, SIGCONT, abort_signal});
  return signals;
}

int run_keeper(const std::vector<std::string>& arguments) { return Keeper(arguments).run(); }

}  // namespace stoker::supervisor
