#pragma once

#include <map>
#include <vector>

#include "base/value.hpp"

namespace stoker::supervisor {

// Tells each rank where the others expect it, so that nobody has to pick a port.
class Introductions {
 public:
  // Takes a rank's "meet". Once all `ranks` have come, returns a "met" for each.
  std::vector<Value> add(const Value& meet, unsigned ranks) {
    arrived_[meet["rank"].count()] = meet;
    if (arrived_.size() < ranks) {
      return {};
    }
    std::vector<Value> replies;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Value& reply = replies.emplace_back(Value::table({{"type", "met"}, {"rank", rank}}));
      for (const auto& [number, peer] : arrived_) {
        reply.slot("addresses").push(peer["addresses"].items().at(rank));
        reply.slot("proofs").push(peer["proof"]);
      }
    }
    arrived_.clear();
    return replies;
  }

 private:
  std::map<std::uint64_t, Value> arrived_;
};

}  // namespace stoker::supervisor
