#include "foundation/os/reaper.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/processes.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::os {
namespace {

// Maps each process's pid to the pids of its children.
std::multimap<pid_t, pid_t> process_tree() {
  std::multimap<pid_t, pid_t> tree;
  for (const auto& [pid, process] : process_table()) {
    tree.emplace(process.parent, pid);
  }
  return tree;
}

void append_children(const std::multimap<pid_t, pid_t>& tree, pid_t parent,
                     std::vector<pid_t>& list) {
  for (auto [child, end] = tree.equal_range(parent); child != end; ++child) {
    list.push_back(child->second);
  }
}

// A child's pid can't be reused until it is reaped, so these pids are safe to signal.
std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  if (siginfo_t unused{}; ::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) {
    append_children(process_tree(), ::getpid(), children);
  }
  return children;
}

bool is_gone(pid_t child) {
  const pid_t collected = ::waitpid(child, nullptr, WNOHANG);
  if (collected > 0) {
    remove_shared_memory_of(child);
  }
  return collected != 0;
}

}  // namespace

std::string Exit::text() const {
  if (signal == unknown_signal) {
    return "was killed";
  }
  return signal != 0 ? "was killed by " + signal_name(signal)
                     : "exited with status " + std::to_string(code);
}

Reaper::Reaper() : spared_(own_children()) { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::optional<Exit> Reaper::collect() {
  int status = 0;
  rusage used{};
  const pid_t pid = ::wait4(-1, &status, WNOHANG, &used);
  if (pid <= 0) {
    return std::nullopt;
  }
  remove_shared_memory_of(pid);
  return Exit{pid, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
              WIFSIGNALED(status) ? WTERMSIG(status) : 0,
              static_cast<std::uint64_t>(used.ru_maxrss) * 1024};
}

std::optional<Pause> Reaper::collect_pause() {
  siginfo_t info{};
  if (::waitid(P_ALL, 0, &info, WSTOPPED | WCONTINUED | WNOHANG) != 0 || info.si_pid == 0) {
    return std::nullopt;
  }
  return Pause{info.si_pid, info.si_code == CLD_CONTINUED ? 0 : info.si_status};
}

bool Reaper::await(pid_t pid, double timeout_seconds) {
  const double deadline = steady_seconds() + timeout_seconds;
  while (!is_gone(pid)) {
    if (steady_seconds() > deadline) {
      return false;
    }
    sleep_seconds(0.0002);
  }
  return true;
}

std::vector<pid_t> Reaper::unspared_children() const {
  std::vector<pid_t> children = own_children();
  std::erase_if(children, [&](pid_t pid) { return std::ranges::count(spared_, pid) > 0; });
  return children;
}

void Reaper::signal_descendants(int signal) const {
  // SIGSTOP takes several rounds, since a process that hasn't stopped yet may start another.
  std::set<pid_t> done;
  for (int round = 0; round < (signal == SIGSTOP ? 3 : 1); ++round) {
    std::vector<pid_t> found = unspared_children();
    const std::multimap<pid_t, pid_t> tree = process_tree();
    for (std::size_t next = 0; next < found.size() && found.size() < tree.size(); ++next) {
      append_children(tree, found[next], found);
    }
    if (signal != SIGSTOP) {
      std::reverse(found.begin(), found.end());
    }
    for (const pid_t pid : found) {
      if (done.insert(pid).second) {
        ::kill(pid, signal);
      }
    }
  }
}

std::vector<pid_t> Reaper::end_descendants(const std::vector<pid_t>& kept) const {
  constexpr double dying_seconds = 2;
  constexpr double cleaning_seconds = 3;
  const double start = steady_seconds();
  double kill_time = start;
  while (true) {
    std::vector<pid_t> alive = unspared_children();
    std::erase_if(alive, [&](pid_t pid) { return std::ranges::count(kept, pid) > 0; });
    if (alive.empty() || steady_seconds() > kill_time + dying_seconds) {
      return alive;
    }
    for (const pid_t pid : alive) {
      if (steady_seconds() < start + cleaning_seconds && cleans_up_after_others(pid)) {
        kill_time = steady_seconds();
      } else {
        ::kill(pid, SIGKILL);
      }
    }
    sleep_seconds(0.001);
    for (const pid_t pid : alive) {
      is_gone(pid);
    }
  }
}

bool follow_parent(pid_t parent, int signal) {
  ::prctl(PR_SET_PDEATHSIG, signal);
  return ::getppid() == parent;
}

}  // namespace stoker::os
