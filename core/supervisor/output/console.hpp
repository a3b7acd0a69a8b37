#pragma once

#include <unistd.h>

#include <set>
#include <string>
#include <string_view>

#include "foundation/base/value.hpp"
#include "foundation/os/work_queue.hpp"

namespace stoker::supervisor {

// Shows the journal's records on stderr, through a thread: when nobody reads, lines are dropped
// and the run goes on. On a terminal, progress is one line that is redrawn.
class Console {
 public:
  Console();

  // Returns false if the record has "once" and its text has been shown already, by any process.
  bool show(const Value& record);
  // Stops redrawing the progress line, for when something else writes to the terminal too.
  void use_plain_lines() { on_terminal_ = false; }
  void set_quiet(bool is_quiet) { is_quiet_ = is_quiet; }
  // Shows a child's output unchanged.
  void pass_through(std::string_view output, int target = STDERR_FILENO);
  // Clears the progress line, and waits a little for the rest to be written.
  void finish();

 private:
  void show_progress(const Value& record);
  void write_above_progress(std::string_view text);
  void write(std::string text, int target = STDERR_FILENO);

  bool on_terminal_;
  bool is_quiet_ = false;
  std::set<std::string> shown_once_;
  std::string progress_line_;
  bool progress_shown_ = false;
  bool at_line_start_ = true;
  double next_plain_time_ = 0;
  double plain_interval_seconds_ = 1;
  os::WorkQueue queue_{"stoker-console"};
};

}  // namespace stoker::supervisor
