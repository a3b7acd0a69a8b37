#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/share.hpp"
#include "cluster/meeting.hpp"
#include "config/settings.hpp"
#include "os/network.hpp"

namespace stoker::supervisor {

// This node's place in the run.
struct Placement {
  unsigned node = 0;
  unsigned nodes = 1;
  std::string address = os::loopback_address;  // at which other ranks reach its own
  std::string interface = "lo";                // "" if that is left to NCCL
  std::vector<cluster::Peer> peers{};          // node 0 has all others, and they have node 0
};

// What the supervisor is given to run.
struct Assignment {
  // Ending a group may take two seconds, and a busy machine must not be taken for a hang.
  static constexpr double least_patience_seconds = 5;

  link::Job job;  // what each child gets
  config::Settings settings;
  std::vector<std::string> sources;  // each set's files, for messages
  std::uint64_t ring_slots = 1;
  os::Fd cache;
  bool debug = false;
  std::vector<std::string> debugger{};
  Placement placement{};

  Share own_ranks() const {
    return share_of(settings.runtime.ranks, placement.node, placement.nodes);
  }
  // For which a supervisor may give no sign of life.
  double silence_seconds() const {
    return std::max(settings.runtime.hang_seconds, least_patience_seconds);
  }
  // "was lost: ...", if the node at the channel's other end was.
  std::optional<std::string> loss_of(const link::Channel& channel, double silent_seconds) const;
};

}  // namespace stoker::supervisor
