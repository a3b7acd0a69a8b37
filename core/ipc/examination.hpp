// The examiner takes stacks. It is a separate program, since ptrace and /proc may block for ever.
// It writes one line of JSON as it finishes each process:
//
//   {label, pid, note, python, threads: [{id, name, state, crashed, note, frames: [text]}]}
//
// It can watch the processes for a while instead, and then writes {pid, moves, waits_for_device}.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "ipc/board.hpp"

namespace stoker::ipc {

enum ExaminerFd : int { subjects_fd = 0, findings_fd = 1, examined_board_fd = 3 };

struct Subject {
  std::string label;  // such as "loader 0"
  pid_t pid = 0;
  std::optional<std::size_t> status{};
  bool will_fail = false;      // if true, the examiner may interrupt its system calls
  bool is_background = false;  // if true, only heavy work counts as motion

  STOKER_MEMBERS(label, pid, status, will_fail, is_background)
};

struct ExaminerJob {
  std::vector<Subject> subjects;
  double watch_seconds = 0;  // 0 to take stacks

  STOKER_MEMBERS(subjects, watch_seconds)
};

class Examination {
 public:
  // Starts the examiner. The caller reaps that process, and kills it if it takes too long.
  Examination(const ExaminerJob& request, const SharedBoard& board);

  pid_t pid() const { return pid_; }

  // Returns a list of the processes that have been examined so far.
  Value findings() const;

 private:
  os::Fd findings_;
  pid_t pid_;
};

std::string stacks_text(const Value& findings);

// Returns the crashed thread's innermost frames, one on each line, up to the plugin's boundary.
// Returns "" if no thread crashed.
std::string crash_stack_text(const Value& findings);

}  // namespace stoker::ipc
