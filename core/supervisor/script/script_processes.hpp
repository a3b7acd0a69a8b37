#pragma once

#include <span>

#include "foundation/os/processes.hpp"
#include "supervisor/processes/process_set.hpp"
#include "supervisor/processes/spares.hpp"
#include "supervisor/script/environment.hpp"
#include "supervisor/script/output.hpp"

namespace stoker::supervisor {

// One attempt of a script on one node. The roots come first: those are the copies of the command
// that we have started, one for each rank. All processes that they have started follow.
class ScriptProcesses : public ProcessSet {
 public:
  struct Setting {
    int messages_fd;
    os::Path temporary_folder;
    pid_t keeper;
    Spares* spares;
    std::string snapshots;  // a path
    std::uint64_t most_snapshot_bytes;
  };

  ScriptProcesses(const ProcessPlan& plan, const command::Start& start, const Setting& setting,
                  const Log& log, double now);

  std::span<ChildProcess> roots() { return std::span(all()).first(board().script.roots); }
  bool is_root(const ChildProcess& child) const {
    return child.status_index < board().script.roots;
  }
  // Returns the child's nearest ancestor in this set, or null.
  const ChildProcess* parent_of(const ChildProcess& child) const;
  bool is_below(const ChildProcess& lower, const ChildProcess& ancestor) const;
  // Returns whether the child or one of its ancestors trains.
  bool is_part_of_a_rank(const ChildProcess& child) const;

  // Returns a spare for each root that trains by itself. A launcher's commands can't be run early.
  std::vector<Spares::Wanted> spares();

  // Returns whether anything was printed.
  bool read_output(double now, bool to_the_end) { return output_.read(roots(), now, to_the_end); }

  // Returns whether a process has taken a place on the board or has crashed since the last scan.
  bool has_news() const;

  struct Changes {
    std::vector<os::Pause> pauses;
    // An exit's signal is os::Exit::unknown_signal if nothing says how the process has ended.
    std::vector<os::Exit> exits;
  };
  // Looks at all of the machine's processes. `others` are our children that are not the script's.
  // The changes leave out the roots, of which waitpid tells.
  Changes scan(const std::vector<pid_t>& others, double now);
  void forget_the_dead();

  // Copies each process's role and activity from the board. Returns whether any has progressed.
  bool follow(double now);

  bool add_descriptors(std::vector<pollfd>& wanted) const override;
  std::string location(const ipc::ThreadStatus& thread_status) const override;
  bool trains() const override { return true; }
  bool shows_phases() const override { return false; }

 private:
  Spares::Wanted launch_of(std::size_t root) const;
  void adopt(pid_t pid, std::size_t place, double now);
  Changes changes_in_table();
  void name(ChildProcess& child) const;

  const ProcessPlan* plan_;
  ScriptOutput output_;
  ScriptEnvironment environment_;
  std::map<pid_t, os::ProcessEntry> table_;
  std::vector<pid_t> scanned_owners_;
};

inline bool trains(const ChildProcess& child) {
  return child.status->script.role == STOKER_SCRIPT_RANK;
}

inline bool is_python(const ChildProcess& child) { return child.status->script.size != 0; }

}  // namespace stoker::supervisor
