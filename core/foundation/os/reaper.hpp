// A subreaper inherits every orphan below it. By killing its own children repeatedly, it therefore
// reaches all descendants, even those that have left their process group or session.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stoker::os {

struct Exit {
  // Only a process's parent learns which signal has killed it.
  static constexpr int unknown_signal = -1;

  pid_t pid = 0;
  int code = 0;  // valid if `signal` is 0
  int signal = 0;
  std::uint64_t peak_bytes = 0;  // peak resident memory

  bool clean() const { return code == 0 && signal == 0; }
  int shell_status() const { return signal != 0 ? 128 + signal : code; }
  // Returns text such as "exited with status 3" or "was killed by SIGSEGV".
  std::string text() const;
};

struct Pause {
  pid_t pid = 0;
  int signal = 0;  // the signal that stopped the child; 0 if it was continued
};

class Reaper {
 public:
  // Children that already exist, such as a shell's process substitutions, are never killed.
  Reaper();

  // Reaps a child that has exited, without blocking.
  static std::optional<Exit> collect();

  // Returns a child that has been stopped or continued, without blocking.
  static std::optional<Pause> collect_pause();

  // Waits for one child and reaps it. Returns false on a timeout.
  static bool await(pid_t pid, double timeout_seconds);

  // Kills all descendants except the children in `kept`, whose exits are left for collect().
  // Those that clean up after the others get three seconds to exit by themselves.
  // Returns the processes that are still there after two seconds, which are stuck in the kernel.
  std::vector<pid_t> end_descendants(const std::vector<pid_t>& kept = {}) const;

  // Sends SIGSTOP or SIGCONT. Parents are stopped first, and continued last.
  void signal_descendants(int signal) const;

 private:
  std::vector<pid_t> unspared_children() const;

  std::vector<pid_t> spared_;
};

// Asks the kernel for `signal` when the parent dies. Returns false if the parent is already dead.
bool follow_parent(pid_t parent, int signal);

}  // namespace stoker::os
