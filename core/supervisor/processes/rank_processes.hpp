#pragma once

#include <deque>
#include <span>
#include <vector>

#include "ipc/slot_owners.hpp"
#include "supervisor/loop/process_plan.hpp"
#include "supervisor/processes/process_set.hpp"
#include "supervisor/processes/spares.hpp"

namespace stoker::supervisor {

// One attempt's processes on one node, with their board and rings: the ranks first, then their
// loaders. Ranks and loaders are both numbered across all nodes.
class RankProcesses : public ProcessSet {
 public:
  struct Setting {
    std::uint64_t attempt = 0;
    bool restarted = false;
    int lock_fd = -1;
    int banned_samples_fd = -1;
    pid_t keeper = 0;
    ipc::Recovery recovery;
    int snapshots_fd = -1;
    std::uint64_t most_snapshot_bytes = 0;
    Spares* spares = nullptr;
  };

  RankProcesses(const ProcessPlan& process_plan, Setting setting, double now);

  std::span<ChildProcess> ranks() { return std::span(all()).first(own_.count); }
  // Returns null if that rank is on another node.
  ChildProcess* rank(std::uint64_t number);
  // Returns whether the loader's rank has told it to exit.
  bool is_dismissed(const ChildProcess& loader) { return ring_of(loader).slot_owners.is_closed(); }

  // A rank that fails before it has opened its ring can't dismiss its loaders itself.
  void dismiss_loaders_of(const ChildProcess& rank) { ring_of(rank).slot_owners.close(); }

  // Restarts a dead loader, whose batch is then made again. Returns false if it is on another node.
  bool replace_loader(std::uint64_t number, double now);

  std::string location(const ipc::ThreadStatus& thread_status) const override;
  bool trains() const override { return true; }

 private:
  struct Ring {
    explicit Ring(std::uint64_t slots);

    std::vector<os::Fd> memory;
    ipc::SlotOwners slot_owners;
  };

  Ring& ring_of(const ChildProcess& child) { return rings_.at(child.rank - own_.first); }
  void add(const std::string& role, std::uint64_t number, std::uint64_t rank);
  void launch(ChildProcess& child, bool restarted, double now);

  const ProcessPlan* process_plan_;
  Setting setting_;
  Share own_;
  std::deque<Ring> rings_;
};

// Returns a spare for each of this node's Python ranks, and then for each Python loader.
std::vector<Spares::Wanted> spares_for(const ProcessPlan& plan);

}  // namespace stoker::supervisor
