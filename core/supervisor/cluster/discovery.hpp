// How the supervisors of a run find each other. Node 0 listens, and writes an invitation file that
// only the run's owner can read into the run's folder. The file has two tokens for each other node:
// the node sends one, and node 0 answers with the other. Nothing is parsed before the tokens match.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "foundation/os/files.hpp"
#include "ipc/channel.hpp"
#include "supervisor/cluster/launcher.hpp"

namespace stoker::cluster {

struct Discovery {
  Launcher launcher;
  os::Path folder;
  std::string interface;  // "" for any
  double timeout_seconds = 0;
  // This is called often during the wait, and may throw.
  std::function<void()> check_signals;
  std::function<void(const std::string& text)> inform;
};

struct Peer {
  std::shared_ptr<ipc::Channel> channel;
  Value greeting;
};

// Runs on node 0, and returns the other nodes in order. Each gets `greeting` once all have
// connected; until then, a node that disconnects may be replaced.
std::vector<Peer> host(const Discovery& discovery, const Value& greeting);
// Runs on every other node, and returns node 0.
Peer join(const Discovery& discovery, const Value& greeting);

}  // namespace stoker::cluster
