#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/work_queue.hpp"

namespace stoker::supervisor {

// Follows each process's memory and open files, on a thread, since /proc may block.
class ResourceMonitor {
 public:
  struct Watched {
    pid_t pid;
    std::string label;
    bool is_starting;  // growth during start-up is no leak
  };

  explicit ResourceMonitor(double now);

  bool is_due(double now) const;
  // Processes that are missing from the list are forgotten.
  void sample(std::vector<Watched> processes, double now);

  // Returns warnings about steady growth that would end in a kill.
  std::vector<std::string> take_warnings();

  // Returns whether the kernel's OOM killer has struck since this process, which SIGKILL has just
  // ended, was last seen alive. It waits for the thread, but only for a moment.
  bool was_killed_for_memory(pid_t pid);

  // Returns sums over the processes, with CPU use since the last call; empty before any sample.
  Value readings();

  // Returns a table of the process's memory and open files over time.
  std::string trends_text(pid_t pid, double now) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
  double next_time_ = 0;
  os::WorkQueue queue_{"stoker-usage"};
};

}  // namespace stoker::supervisor
