#pragma once

#include <poll.h>

#include <array>
#include <deque>

#include "supervisor/output/log.hpp"
#include "supervisor/processes/child_process.hpp"
#include "supervisor/script/screen.hpp"

namespace stoker::supervisor {

// Passes a script's stdout and stderr on to our own as they come, and logs their finished lines.
class ScriptOutput {
 public:
  explicit ScriptOutput(const Log& log) : log_(&log) {}

  // Returns the stdout and the stderr for a root. Each is a terminal if our own is one, so that
  // progress bars know their width. The second is empty if our own are the same file.
  std::array<os::Fd, 2> open_for(std::size_t root);

  void add_descriptors(std::vector<pollfd>& wanted) const;

  // `roots` get their last output. Returns whether anything was printed.
  bool read(std::span<ChildProcess> roots, double now, bool to_the_end);

 private:
  struct Stream {
    std::size_t root;
    int target;
    os::Fd source;
    std::string withheld{};  // it may be the start of a secret
    Screen screen{};
    std::string logged{};  // the end of what has been logged
  };

  os::Fd open_stream(std::size_t root, int target);
  void show(Stream& stream, std::string_view fresh, double now, bool is_last);
  void store(std::span<ChildProcess> roots, double now, bool is_last);

  const Log* log_;
  std::deque<Stream> streams_;
  double next_store_time_ = 0;
};

}  // namespace stoker::supervisor
