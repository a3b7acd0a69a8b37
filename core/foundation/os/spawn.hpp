// spawn() is the only place that starts processes. It execs at once, and runs no at-fork handler.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace stoker::os {

struct Launch {
  std::string program;                   // looked up in PATH unless it has a '/'
  std::vector<std::string> arguments{};  // including argv[0]
  std::vector<std::pair<std::string, std::string>> environment{};  // added to our own
  // fds[N] becomes the child's descriptor N; -1 stands for /dev/null.
  std::vector<int> fds{};
  // The child starts with these signals blocked, and all others unblocked.
  std::vector<int> blocked_signals{};
  // 0 creates a new process group. By default, the child joins the caller's group.
  std::optional<pid_t> process_group{};
  std::string directory{};  // by default our own
};

pid_t spawn(Launch launch);

// Returns a program's stdout, or nothing if it fails or times out. `check_signals` is called while
// the program runs, and may throw. With `check_signals`, the program blocks the request signals,
// and the caller handles them. If one kills the program anyway, as under dash, it is raised in the
// caller.
std::optional<std::string> output_of(const std::vector<std::string>& command,
                                     double timeout_seconds, int errors_fd = -1,
                                     const std::function<void()>& check_signals = {});

}  // namespace stoker::os
