#pragma once

#include "supervisor/script/script_processes.hpp"

namespace stoker::supervisor {

// Sends a stop signal through a script's tree. The processes that save get it first, and the rest
// when those exit, since a launcher that dies takes its ranks with it. A DataLoader's
// workers never get it, since their death raises an error in the rank.
class StopDelivery {
 public:
  explicit StopDelivery(int signal) : signal_(signal) {}

  // Call this after each scan.
  void advance(ScriptProcesses& processes);

  // Returns whether a process that may be saving is alive.
  bool awaits(const ScriptProcesses& processes) const;

 private:
  void stop_launchers_of(ScriptProcesses& processes, const ChildProcess& saver);

  int signal_;
  bool has_chosen_savers_ = false;
  std::vector<pid_t> awaited_;
};

inline bool handles(const ChildProcess& child, int signal) {
  return (child.status->script.own_handlers >> static_cast<unsigned>(signal) & 1U) != 0;
}

// Returns whether the process's end needs no signal and no mention: it only serves the others.
bool serves_others(const ChildProcess& child);

}  // namespace stoker::supervisor
