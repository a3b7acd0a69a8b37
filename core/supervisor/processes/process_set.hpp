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

  // Returns null unless `pid` is a living child in this set.
  ChildProcess* find(pid_t pid);

  // Returns true if a channel has buffered messages, for which a poll would not wake.
  virtual bool add_descriptors(std::vector<pollfd>& wanted) const;

  // Logs what the child has printed, and passes its messages to `handle`, with secrets hidden.
  static void read_from(ChildProcess& child, const Log& log, bool to_the_end,
                        const std::function<void(const ipc::ChildMessage&)>& handle);

  // Kills the child and its process group. The caller reaps the child.
  static void kill(const ChildProcess& child);
  static void kill_helpers_of(const ChildProcess& child);

  // Returns text like "reading sample 7 of /data/x in data.train (plugin idx)".
  std::string activity(const ipc::ThreadStatus& thread_status) const;
  // Returns activity() without the phase. The text is empty or starts with a space.
  virtual std::string location(const ipc::ThreadStatus& thread_status) const = 0;
  // Returns true for ranks and loaders, which wait for each other and for the run's folder.
  virtual bool trains() const = 0;
  // Returns false for a script, whose phases don't say whether it makes progress.
  virtual bool shows_phases() const { return true; }

 protected:
  explicit ProcessSet(std::size_t processes) : board_(processes) {}

  // `launch` needs only the fields that differ from role to role.
  void start(ChildProcess& child, ipc::ChildLaunch launch, ipc::Job job, double now,
             const ipc::Spawn& spawn = os::spawn);

 private:
  ipc::SharedBoard board_;
  std::vector<ChildProcess> all_;
};

}  // namespace stoker::supervisor
