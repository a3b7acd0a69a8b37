#include "os/reaper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "os/clock.hpp"
#include "os/files.hpp"
#include "os/signals.hpp"

namespace stoker::os {
namespace {

// A child's id can't be reused until we collect it, so these are safe to signal.
std::vector<pid_t> own_children() {
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) {
    return {};
  }
  std::vector<pid_t> children;
  const std::string own_id = std::to_string(::getpid());
  for (const std::string& name : names_in("/proc")) {
    const auto pid = parse_count(name);
    const auto line = pid ? try_read_file("/proc/" + name + "/stat") : std::nullopt;
    if (!line) {
      continue;
    }
    // "PID (NAME) STATE PARENT ...", where NAME may hold anything.
    const std::vector<std::string> words =
        split(std::string_view(*line).substr(line->rfind(')') + 1), ' ');
    if (words.size() > 2 && words[2] == own_id) {
      children.push_back(static_cast<pid_t>(*pid));
    }
  }
  return children;
}

}  // namespace

std::string Exit::text() const {
  return signal != 0 ? "was killed by " + signal_name(signal)
                     : "exited with status " + std::to_string(code);
}

Reaper::Reaper() : spared_(own_children()) { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::optional<Exit> Reaper::collect() {
  int status = 0;
  const pid_t pid = ::waitpid(-1, &status, WNOHANG);
  if (pid <= 0) {
    return std::nullopt;
  }
  return WIFSIGNALED(status) ? Exit{pid, 0, WTERMSIG(status)} : Exit{pid, WEXITSTATUS(status), 0};
}

void Reaper::await(pid_t pid) {
  const double deadline = steady_seconds() + 1;
  while (::waitpid(pid, nullptr, WNOHANG) == 0 && steady_seconds() < deadline) {
    sleep_seconds(0.0002);
  }
}

std::vector<pid_t> Reaper::end_descendants(double deadline_seconds) const {
  const double deadline = steady_seconds() + deadline_seconds;
  while (true) {
    while (collect()) {
    }
    std::vector<pid_t> alive = own_children();
    std::erase_if(alive, [&](pid_t pid) {
      return std::find(spared_.begin(), spared_.end(), pid) != spared_.end();
    });
    if (alive.empty() || steady_seconds() > deadline) {
      return alive;
    }
    for (const pid_t pid : alive) {
      ::kill(pid, SIGKILL);
    }
    sleep_seconds(0.001);
  }
}

bool follow_parent(pid_t parent, int signal) {
  ::prctl(PR_SET_PDEATHSIG, signal);
  return ::getppid() == parent;
}

}  // namespace stoker::os
