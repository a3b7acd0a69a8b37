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
    bool is_starting;  // when growth is no leak
  };

  explicit ResourceMonitor(double now);

  bool is_due(double now) const;
  // Those that are left out are forgotten.
  void sample(std::vector<Watched> processes, double now);

  // Of steady growth that would end in a kill.
  std::vector<std::string> take_warnings();

  // Of one that SIGKILL has just ended: whether the kernel ran out of memory meanwhile. Waits for
  // the thread, but only a moment.
  bool was_killed_for_memory(pid_t pid);

  // Sums over the processes; the CPU's is since the last call. Empty before the first sample.
  Value readings();

  // A table of its history.
  std::string trends_text(pid_t pid, double now) const;

 private:
  struct Charts;

  std::shared_ptr<Charts> charts_;
  double next_time_ = 0;
  os::WorkQueue queue_{"stoker-vitals"};
};

}  // namespace stoker::supervisor
