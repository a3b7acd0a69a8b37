// Taking stacks. The examiner is a program of its own, since tracing and /proc may block for ever.
// It answers with a line of JSON for each process, as it goes:
//
//   {label, pid, note, python, threads: [{id, name, state, crashed, note, frames: [text]}]}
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
  std::string label;  // "loader 0"
  pid_t pid = 0;
  std::optional<std::size_t> status{};
  bool will_fail = false;  // so it may be disturbed
};

class Examination {
 public:
  // The caller collects the process, and kills it if it takes too long.
  Examination(const std::vector<Subject>& subjects, const SharedBoard& board);

  pid_t pid() const { return pid_; }

  // A list of what it has found so far.
  Value findings() const;

 private:
  os::Fd findings_;
  pid_t pid_;
};

std::string stacks_text(const Value& findings);

// The innermost frames of the thread that crashed, down to the plugin's boundary, each on a line;
// "" if none did.
std::string crash_stack_text(const Value& findings);

}  // namespace stoker::ipc
