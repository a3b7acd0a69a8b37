#include "foundation/os/signals.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace stoker::os {

const std::vector<int>& request_signals() {
  static const std::vector<int> found = [] {
    std::vector<int> numbers(all_request_signals.begin(), all_request_signals.end());
    struct sigaction on_hang_up {};
    ::sigaction(SIGHUP, nullptr, &on_hang_up);
    if (on_hang_up.sa_handler == SIG_IGN) {
      numbers.erase(numbers.begin());
    }
    return numbers;
  }();
  return found;
}

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string signal_name(int number) {
  // glibc has sigabbrev_np only from 2.32 on.
  constexpr std::array names{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                             "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                             "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                             "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(SIGUSR1 == 10 && SIGSYS == names.size());
  return number >= 1 && number <= SIGSYS
             ? std::string("SIG") + names.at(static_cast<std::size_t>(number - 1))
             : "signal " + std::to_string(number);
}

std::thread start_helper_thread(const char* name, std::function<void()> body) {
  // The new thread inherits this thread's signal mask.
  sigset_t blocked;
  sigset_t before;
  ::sigfillset(&blocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, trace_signal()}) {
    ::sigdelset(&blocked, number);
  }
  ::pthread_sigmask(SIG_SETMASK, &blocked, &before);
  std::thread thread;
  try {
    thread = std::thread(std::move(body));
  } catch (const std::system_error&) {
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    throw failed(
        "cannot start a thread; raise the limit on processes or on memory (ulimit -u, -v)");
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::pthread_setname_np(thread.native_handle(), name);
  return thread;
}

SignalQueue::SignalQueue(const std::vector<int>& numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) {
    ::sigaddset(&set, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  // If the parent ignored SIGCHLD, the signal would never arrive, and exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  fd_ = Fd(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) {
    throw system_failure("listen for signals", errno);
  }
}

std::optional<int> SignalQueue::next(double timeout_seconds) const {
  if (timeout_seconds > 0) {
    pollfd wanted{fd_.get(), POLLIN, 0};
    ::poll(&wanted, 1, static_cast<int>(timeout_seconds * 1000) + 1);
  }
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof(info)) != sizeof(info)) {
    return std::nullopt;
  }
  return static_cast<int>(info.ssi_signo);
}

}  // namespace stoker::os
