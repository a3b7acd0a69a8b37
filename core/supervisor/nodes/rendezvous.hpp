#pragma once

#include <map>
#include <vector>

#include "ipc/messages.hpp"

namespace stoker::supervisor {

// Tells each rank the addresses at which the other ranks listen, so that nobody has to pick a port.
class Rendezvous {
 public:
  // Returns each rank's peers once all `ranks` are listening, and nothing before that.
  std::vector<ipc::PeerAddresses> add(const ipc::ListeningAt& listening, unsigned ranks) {
    arrived_[listening.rank] = listening;
    if (arrived_.size() < ranks) {
      return {};
    }
    std::vector<ipc::PeerAddresses> replies;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      ipc::PeerAddresses& reply = replies.emplace_back(ipc::PeerAddresses{rank});
      for (const auto& [number, peer] : arrived_) {
        reply.addresses.push_back(peer.addresses.at(rank));
        reply.proofs.push_back(peer.proof);
      }
    }
    arrived_.clear();
    return replies;
  }

 private:
  std::map<unsigned, ipc::ListeningAt> arrived_;
};

}  // namespace stoker::supervisor
