#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

#include "foundation/base/value.hpp"
#include "ipc/board.hpp"
#include "ipc/channel.hpp"

namespace stoker::ipc {

// The child's end of what launch_child() set up. Each child has one, which lives until it exits.
class Child {
 public:
  Child(std::string role, unsigned number, pid_t supervisor);

  const std::string& role() const { return role_; }
  unsigned number() const { return number_; }
  pid_t supervisor() const { return supervisor_; }
  const Job& job() const { return job_; }
  Board& board() const { return *board_; }
  ProcessStatus& status() const { return *status_; }
  // Returns the rank that this process is or loads data for, or 0 in other processes.
  unsigned rank() const { return job_.place.rank; }
  unsigned local_rank() const { return job_.place.local_rank; }
  const os::Fd& banned_samples() const { return banned_samples_; }
  os::Fd take_snapshots() { return std::move(snapshots_); }
  Channel& channel() { return channel_; }
  void send(const ChildMessage& message);
  // Says whether the child has reported an end that was neither a failure nor a stop.
  bool has_completed() const { return has_completed_; }
  // The message waits for the next send() or channel().flush().
  void queue(const ChildMessage& message) { channel_.queue<ChildMessage>(message); }

  // Adds the time to a record, and queues the record for the journal. channel().flush() sends it.
  void record(Value body);
  // Records only on rank 0. Use it for records that would be the same on every rank.
  void record_for_all(Value body);

 private:
  std::string role_;
  unsigned number_;
  pid_t supervisor_;
  Channel channel_;
  SharedBoard board_;
  os::Fd banned_samples_;
  os::Fd lock_;
  os::Fd snapshots_;
  Job job_;
  ProcessStatus* status_;
  std::atomic<bool> has_completed_ = false;
};

}  // namespace stoker::ipc
