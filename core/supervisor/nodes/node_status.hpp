#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "ipc/collectives.hpp"
#include "supervisor/policy/script_watchdog.hpp"

namespace stoker::supervisor {

// The state of a node's processes. The defaults describe a node that has yet to start them.
struct NodeStatus {
  // The kind of process that is blamed if the run misses a deadline, from least to most suspect.
  enum class Suspect { nobody, loader, waiting_rank, working_rank };

  Suspect suspect = Suspect::waiting_rank;
  bool is_shutting_down = false;
  double quiet_seconds = 0;  // how long all processes have been waiting

  bool knows_step = false;
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  bool has_stepped = false;

  Value processes{};  // as `stoker status` shows them
  std::string activities{};
  std::vector<ipc::History> histories{};
  std::uint64_t fewest_own_collectives = 0;  // over its ranks, in their models' own process groups
  std::uint64_t most_own_collectives = 0;
  IdleTimes idle{};     // of a script
  std::string stall{};  // the watchdog's warning, while it holds

  STOKER_MEMBERS(suspect, is_shutting_down, quiet_seconds, knows_step, step, epoch, has_stepped,
                 processes, activities, histories, fewest_own_collectives, most_own_collectives,
                 idle, stall)
};

}  // namespace stoker::supervisor
