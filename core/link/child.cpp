#include "link/child.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/json.hpp"
#include "link/launch.hpp"
#include "os/clock.hpp"
#include "os/reaper.hpp"
#include "os/signals.hpp"

namespace stoker::link {
namespace {

// All that the signal handler uses; set before it is installed.
struct StopRoute {
  Board* board;
  pid_t supervisor;
  pid_t self;
} stop_route;

void pass_stop_on(int signal) {
  const int saved = errno;
  if (::getpid() == stop_route.self) {
    stop_route.board->request_stop(signal);
    ::kill(stop_route.supervisor, signal);
  } else {
    // A plugin's forked child: its signals are its own affair.
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  errno = saved;
}

void route_stop_signals(Board& board, pid_t supervisor) {
  stop_route = {&board, supervisor, ::getpid()};
  struct sigaction action {};
  action.sa_handler = pass_stop_on;
  action.sa_flags = SA_RESTART;
  for (const int signal : os::stop_signals()) {
    ::sigaction(signal, &action, nullptr);
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

Value read_job() {
  const os::Fd memory = os::Fd::inherited(job_fd);
  const os::Mapping mapping(memory, 0, os::shared_memory_size(memory), os::Access::read, "the job");
  return unpack(mapping.bytes()).value();
}

}  // namespace

Child::Child(const std::string& role, unsigned number, pid_t supervisor)
    : number_(number),
      channel_(os::Fd::inherited(channel_fd)),
      board_(os::Fd::inherited(board_fd)),
      lock_(os::Fd::inherited(lock_fd)),
      job_(read_job()) {
  if (!os::follow_parent(supervisor, SIGKILL)) {
    ::_exit(1);
  }
  ::prctl(PR_SET_NAME, ("stoker-" + role).c_str());
  // So that a plugin's last words are not lost in a buffer.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  route_stop_signals(*board_, supervisor);
}

void Child::record(Value body) {
  body.set("time", os::unix_seconds());
  channel_.queue(body);
}

}  // namespace stoker::link
