#pragma once

#include <sys/types.h>

#include <string>

#include "foundation/base/value.hpp"
#include "ipc/board.hpp"
#include "ipc/channel.hpp"

namespace stoker::ipc {

// A child's end of what launch_child() set up. There is one in a process, and
// it lives until the exit.
class Child {
 public:
  Child(std::string role, unsigned number, pid_t supervisor);

  const std::string& role() const { return role_; }
  unsigned number() const { return number_; }
  pid_t supervisor() const { return supervisor_; }
  const Job& job() const { return job_; }
  Board& board() const { return *board_; }
  ProcessStatus& status() const { return *status_; }
  // A loader's is the one that it serves; 0 outside the ranks and loaders.
  unsigned rank() const { return job_.place.rank; }
  // Its place among the ranks of its node.
  unsigned local_rank() const { return job_.place.local_rank; }
  const os::Fd& banned_samples() const { return banned_samples_; }
  Channel& channel() { return channel_; }
  void send(const ChildMessage& message) { channel_.send<ChildMessage>(message); }
  // The message waits for the next send() or channel().flush().
  void queue(const ChildMessage& message) { channel_.queue<ChildMessage>(message); }

  // Adds the time, and queues it for the journal; channel().flush() sends it.
  void record(Value body);
  // For what every rank would record alike.
  void record_for_all(Value body);

 private:
  std::string role_;
  unsigned number_;
  pid_t supervisor_;
  Channel channel_;
  SharedBoard board_;
  os::Fd banned_samples_;
  os::Fd lock_;
  Job job_;
  ProcessStatus* status_;
};

}  // namespace stoker::ipc
