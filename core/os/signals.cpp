#include "os/signals.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace stoker::os {

std::vector<int> stop_signals() {
  std::vector<int> numbers{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
  struct sigaction on_hang_up {};
  ::sigaction(SIGHUP, nullptr, &on_hang_up);
  if (on_hang_up.sa_handler != SIG_IGN) {
    numbers.push_back(SIGHUP);
  }
  return numbers;
}

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string signal_name(int number) {
  const char* abbreviation = ::sigabbrev_np(number);
  return abbreviation != nullptr ? std::string("SIG") + abbreviation
                                 : "signal " + std::to_string(number);
}

SignalQueue::SignalQueue(const std::vector<int>& numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) {
    ::sigaddset(&set, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  // Ignored by our parent, SIGCHLD would never come, and exit statuses would be lost.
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
