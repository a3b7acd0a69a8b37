// Collecting and ending descendants. A subreaper inherits every orphan below it, so ending its own
// children, over and over, reaches those that left their process group or session too.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stoker::os {

struct Exit {
  pid_t pid = 0;
  int code = 0;  // if `signal` is 0
  int signal = 0;
  std::uint64_t peak_bytes = 0;  // resident

  bool clean() const { return code == 0 && signal == 0; }
  // "exited with status 3", "was killed by SIGSEGV"
  std::string text() const;
};

struct Pause {
  pid_t pid = 0;
  int signal = 0;  // that stopped it; 0 if it has been continued
};

class Reaper {
 public:
  // Children that exist already, such as a shell's process substitutions, are never ended.
  Reaper();

  // A child that has exited, without waiting for one.
  static std::optional<Exit> collect();

  // Likewise, one that has been stopped or continued.
  static std::optional<Pause> collect_pause();

  // Collects one child. False if it is still there after that long.
  static bool await(pid_t pid, double timeout_seconds);

  // All but the children in `kept`, whose exits are left for collect(). Returns those that outlast
  // two seconds: stuck in the kernel, they are reported, not awaited.
  std::vector<pid_t> end_descendants(const std::vector<pid_t>& kept = {}) const;

  // For SIGSTOP and SIGCONT. Parents are stopped first, and continued last.
  void signal_descendants(int signal) const;

 private:
  std::vector<pid_t> unspared_children() const;

  std::vector<pid_t> spared_;
};

// Asks for `signal` when the parent dies. False if it has died already.
bool follow_parent(pid_t parent, int signal);

}  // namespace stoker::os
