#pragma once

#include <optional>

#include "collective/world.hpp"
#include "train/ballot.hpp"
#include "train/stragglers.hpp"

namespace stoker::train {

// Where the ranks decide together. A ballot is cast before a batch runs, and counted after it, so
// that it travels while the model works.
class Council {
 public:
  Council(link::Child& child, collective::World& world);

  // `data_seconds` is how long the rank has waited for loaders since its last ballot.
  // Returns how long it has waited for other ranks in that time.
  double cast(Ballot ballot, double data_seconds);
  // All ranks' ballots, merged.
  Ballot count();

 private:
  link::Child* child_;
  collective::World* world_;
  Ballot own_;
  collective::World::Exchange exchange_;
  Stragglers stragglers_;
  double cast_time_;
  double waited_seconds_ = 0;
};

}  // namespace stoker::train
