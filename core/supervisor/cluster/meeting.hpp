// How the supervisors of a run find each other. Node 0 listens, and leaves an invitation in the
// run's folder, which only the run's owner can read. It has two tokens for each other node: one to
// knock with, and the answer that proves node 0. Nothing else of a stranger's is ever parsed.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "foundation/os/files.hpp"
#include "ipc/channel.hpp"
#include "supervisor/cluster/launcher.hpp"

namespace stoker::cluster {

struct Meeting {
  Launcher launcher;
  os::Path folder;
  std::string interface;  // "" for any
  double timeout_seconds = 0;
  // Called often. It may throw.
  std::function<void()> attend;
  std::function<void(const std::string& text)> inform;
};

struct Peer {
  std::shared_ptr<ipc::Channel> channel;
  Value greeting;
};

// On node 0: the others, in order. Each gets our `greeting` once all have come; until then, one
// that leaves may be replaced.
std::vector<Peer> host(const Meeting& meeting, const Value& greeting);
// Elsewhere: node 0.
Peer join(const Meeting& meeting, const Value& greeting);

}  // namespace stoker::cluster
