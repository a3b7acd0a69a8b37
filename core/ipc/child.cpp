#include "ipc/child.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "foundation/os/clock.hpp"
#include "foundation/os/reaper.hpp"
#include "ipc/kept_code.hpp"
#include "ipc/launch.hpp"

namespace stoker::ipc {

Child::Child(std::string role, unsigned number, pid_t supervisor)
    : role_(std::move(role)),
      number_(number),
      supervisor_(supervisor),
      channel_(os::Fd::inherited(channel_fd)),
      board_(os::Fd::inherited(board_fd)),
      banned_samples_(os::Fd::inherited(banned_samples_fd)),
      lock_(os::Fd::inherited(lock_fd)),
      snapshots_(os::Fd::inherited(snapshots_fd)),
      job_(read_shared<Job>(os::Fd::inherited(job_fd))),
      status_(&board_.status(job_.place.status_index)) {
  KeptCode::of_this_process().inherit();
  // In a debugged run, the parent may be the debugger.
  const bool debugged = job_.debug;
  if (!os::follow_parent(supervisor, SIGKILL) && !debugged) {
    ::_exit(1);
  }
  // Yama lets only ancestors trace a process, and the examiner is a sibling.
  ::prctl(PR_SET_PTRACER, debugged ? PR_SET_PTRACER_ANY : static_cast<unsigned long>(supervisor));
  ::prctl(PR_SET_NAME, ("stoker-" + role_).c_str());
  // Line buffering keeps a plugin's last output from being lost in a crash.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
}

void Child::send(const ChildMessage& message) {
  if (const auto* end = std::get_if<Finished>(&message)) {
    has_completed_ = end->signal == 0;
  }
  channel_.send<ChildMessage>(message);
}

void Child::record(Value body) {
  body.set("time", os::unix_seconds());
  queue(JournalRecord{std::move(body)});
}

void Child::record_for_all(Value body) {
  if (rank() == 0) {
    record(std::move(body));
  }
}

}  // namespace stoker::ipc
