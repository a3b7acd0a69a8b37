// The one place that starts processes. It execs at once, and runs no at-fork handler.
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
  std::vector<std::string> arguments{};  // from argv[0]
  std::vector<std::pair<std::string, std::string>> environment{};  // on top of ours
  // fds[N] becomes the child's descriptor N; -1 stands for /dev/null.
  std::vector<int> fds{};
  // Until the child is ready for them; others are unblocked.
  std::vector<int> blocked_signals{};
  // 0 for a new one; by default ours.
  std::optional<pid_t> process_group{};
};

pid_t spawn(const Launch& launch);

// What a program prints, if it succeeds in time. With `attend`, which is called while it runs and
// may throw, signals that ask for a stop are the caller's to answer: the program has them
// blocked, and one that ends it all the same, as under dash, is passed on.
std::optional<std::string> output_of(const std::vector<std::string>& command,
                                     double timeout_seconds, int errors_fd = -1,
                                     const std::function<void()>& attend = {});

}  // namespace stoker::os
