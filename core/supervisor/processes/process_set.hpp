#pragma once

#include <poll.h>

#include <functional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "supervisor/output/log.hpp"
#include "supervisor/processes/child_process.hpp"

namespace stoker::supervisor {

// Processes that share a board: a node's ranks with their loaders, or the trackers.
class ProcessSet {
 public:
  ProcessSet(const ProcessSet&) = delete;
  ProcessSet& operator=(const ProcessSet&) = delete;
  virtual ~ProcessSet() = default;

  const ipc::SharedBoard& shared_board() const { return board_; }
  ipc::Board& board() const { return *board_; }
  std::vector<ChildProcess>& all() { return all_; }
  const std::vector<ChildProcess>& all() const { return all_; }

  // Null unless it is a living member's.
  ChildProcess* find(pid_t pid);

  // Returns whether something has been read already, so that a poll would not wake for it.
  bool add_descriptors(std::vector<pollfd>& wanted) const;

  // Passes on what it has printed, and hands its messages, without secrets, to `handle`.
  static void read_from(ChildProcess& child, const Log& log, bool to_the_end,
                        const std::function<void(const ipc::ChildMessage&)>& handle);

  // With its helpers. The caller collects it.
  static void kill(const ChildProcess& child);
  static void kill_helpers_of(const ChildProcess& child);

  // "reading sample 7 of /data/x in data.train (plugin idx)"
  std::string activity(const ipc::ThreadStatus& thread_status) const;
  // The same without the phase; it starts with a space.
  virtual std::string location(const ipc::ThreadStatus& thread_status) const = 0;
  // If so, its members wait for each other and for the run's folder.
  virtual bool trains() const = 0;

 protected:
  explicit ProcessSet(std::size_t processes) : board_(processes) {}

  // `launch` needs only what differs from role to role.
  void start(ChildProcess& child, ipc::ChildLaunch launch, ipc::Job job, double now);

 private:
  ipc::SharedBoard board_;
  std::vector<ChildProcess> all_;
};

}  // namespace stoker::supervisor
