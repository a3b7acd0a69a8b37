#pragma once

#include <sys/types.h>

#include <string>

#include "base/value.hpp"
#include "link/board.hpp"
#include "link/channel.hpp"

namespace stoker::link {

// A probe's, rank's or loader's end of what launch_child() set up. There is one in a process, and
// it lives until the exit. A stop signal that reaches the process only becomes a request.
class Child {
 public:
  Child(const std::string& role, unsigned number, pid_t supervisor);

  unsigned number() const { return number_; }
  const Value& job() const { return job_; }
  Board& board() const { return *board_; }
  Channel& channel() { return channel_; }

  // Adds the time, and queues it for the journal; channel().flush() sends it.
  void record(Value body);

 private:
  unsigned number_;
  Channel channel_;
  SharedBoard board_;
  os::Fd lock_;
  Value job_;
};

}  // namespace stoker::link
