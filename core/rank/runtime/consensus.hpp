#pragma once

#include "rank/collective/world.hpp"
#include "rank/runtime/stragglers.hpp"
#include "rank/runtime/vote.hpp"

namespace stoker::runtime {

// Lets all ranks take the same decisions, such as whether to stop or to save. A vote is sent before
// a batch runs and awaited after it, so that it travels while the model works.
class Consensus {
 public:
  Consensus(ipc::Child& child, collective::World& world);

  // Adds the supervisor's requests to stop or save to the vote, and starts to exchange it.
  // `data_seconds` is how long the rank has waited for loaders since its last vote. Returns how
  // long it has waited for other ranks in that time.
  double send(Vote vote, double data_seconds);

  // Blocks until the votes of all ranks have come, and returns them merged.
  Vote wait_for_all();

 private:
  ipc::Child* child_;
  collective::World* world_;
  Vote own_;
  collective::World::Exchange exchange_;
  Stragglers stragglers_;
  std::uint32_t saves_granted_ = 0;
  double send_time_;
  double waited_seconds_ = 0;
};

}  // namespace stoker::runtime
