#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "foundation/base/share.hpp"
#include "foundation/os/network.hpp"
#include "supervisor/cluster/discovery.hpp"

namespace stoker::supervisor {

// This node's place in the run.
struct Placement {
  unsigned node = 0;
  unsigned nodes = 1;
  std::string address = os::loopback_address;  // where other ranks reach this node's ranks
  std::string interface = "lo";                // "" leaves the choice to NCCL
  std::vector<cluster::Peer> peers{};          // all others on node 0; elsewhere only node 0
};

// How to start the processes of one role.
struct RolePlan {
  unsigned threads = 1;
  Value python{};  // the config's [python] table, if the processes need the interpreter
  std::vector<std::pair<std::string, std::string>> environment{};
  std::vector<std::string> targets{};  // the user's code, which a spare imports
};

// What the supervisor is given to run.
struct ProcessPlan {
  // Ending the rank processes may take two seconds, and a busy machine must not look like a hang.
  static constexpr double least_silence_seconds = 5;

  ipc::Job job;  // what each child gets
  config::RuntimeSettings runtime;
  // With a script, each rank is a copy of its command, and there are no loaders or rings.
  std::optional<config::ScriptSettings> script{};
  bool runs_kept_code = false;  // even in the script's first attempt
  // This command keeps the script's code for a restart, and runs beside the first attempt.
  std::vector<std::string> code_search{};

  RolePlan rank{};
  RolePlan loader{};
  unsigned loaders_per_rank = 0;
  std::uint64_t ring_slots = 1;
  int cache_fd = -1;

  double snapshot_share = 0;
  bool has_spares = false;
  unsigned free_cpus = 0;  // on this node, beyond the threads of its ranks

  double max_seconds = 0;
  unsigned most_progress_records = 0;  // a trial then ends at once, unsaved
  std::uint64_t max_skipped_samples = 0;

  // Reports use these to put the numbers on the board into words.
  std::vector<std::string> plugin_names{};  // as "model (plugin mlp)", from number 1 on
  std::vector<std::string> sample_sources{};

  bool debug = false;
  std::vector<std::string> debugger{};
  Placement placement{};

  Share own_ranks() const { return share_of(runtime.ranks, placement.node, placement.nodes); }
  // Returns how long a supervisor may give no sign of life.
  double silence_seconds() const { return std::max(runtime.hang_seconds, least_silence_seconds); }
  // Returns "was lost: ..." if the node at the channel's other end has gone or is silent too long.
  std::optional<std::string> loss_of(const ipc::Channel& channel, double silent_seconds) const;
};

}  // namespace stoker::supervisor
