#include "supervisor/loop/context.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "foundation/os/clock.hpp"
#include "supervisor/loop/keeper.hpp"

namespace stoker::supervisor {

Context::Context(pid_t keeper)
    : keeper(keeper),
      launch_time(os::steady_seconds()),
      signals(supervisor_signals()),
      heartbeat(os::Fd::inherited(heartbeat_fd)) {
  outlive_keeper(false);
  secrets.add_from_environment();
  ::prctl(PR_SET_NAME, "stoker-super");
  ::prctl(PR_SET_PTRACER, ::getpid());  // for the examiner, which is a child
  // Outside the terminal's foreground group, using the terminal would otherwise suspend us forever.
  std::signal(SIGTTOU, SIG_IGN);
  std::signal(SIGTTIN, SIG_IGN);
  keeper_watch_ = os::start_helper_thread(
      "stoker-orphan",
      [this, finished = finished_.get_future().share()] { watch_keeper(finished); });
}

Context::~Context() {
  finished_.set_value();
  keeper_watch_.join();
}

// The main thread may be busy or blocked, and without the keeper nobody else would end the process.
void Context::watch_keeper(const std::shared_future<void>& finished) const {
  constexpr std::chrono::duration<double> tick(0.25);
  double orphaned_seconds = 0;
  while (finished.wait_for(tick) == std::future_status::timeout) {
    orphaned_seconds += keeper_lives() ? 0 : tick.count();
    if (orphaned_seconds > heartbeat.timeouts().seconds_to_answer()) {
      reaper.end_descendants();
      ::_exit(1);
    }
  }
}

std::optional<int> Context::next_signal() const {
  while (const std::optional<int> signal = signals.next()) {
    if (*signal != SIGCHLD && *signal != SIGCONT) {
      return signal;
    }
    if (*signal == SIGCONT && !keeper_lives()) {
      return abort_signal;
    }
  }
  return std::nullopt;
}

os::Path Context::temporary_folder() {
  try {
    if (!temporary_folder_) {
      heartbeat.leave_to_keeper(temporary_folder_.emplace("stoker").path());
    }
    return temporary_folder_->path();
  } catch (const Failure&) {
    // Python then finds a folder by itself, as it would without us.
    return {};
  }
}

bool Context::keeper_lives() const { return ::getppid() == keeper; }

std::string Context::abort_reason() const {
  return keeper_lives() ? "the run was told to end at once" : "the `stoker` process was killed";
}

void Context::outlive_keeper(bool outlives) {
  if (!outlives) {
    temporary_folder_.reset();
  }
  // SIGCONT is used because any other signal would stay pending while the run is suspended.
  if (!os::follow_parent(keeper, outlives ? SIGCONT : SIGKILL)) {
    ::_exit(1);
  }
}

}  // namespace stoker::supervisor
