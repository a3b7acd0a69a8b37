#pragma once

#include <optional>

#include "collective/world.hpp"
#include "train/learner.hpp"
#include "train/loop_state.hpp"
#include "train/saver.hpp"
#include "train/supply.hpp"

namespace stoker::train {

// A rank's part in checkpoints. All ranks load and take snapshots; rank 0 alone chooses and writes.
class Archive {
 public:
  Archive(link::Child& child, const data::Plan& plan, Supply& supply, collective::World& world,
          LoopState& state);

  // Sets the loop's and the data's state from the newest checkpoint, and says whether there is one.
  // Unless the task is to train, it only reads the chosen one, and never saves.
  bool open();
  // And then the plugins'.
  void restore(Learner& learner);

  // Null on other ranks than the first.
  Saver* saver() { return saver_ ? &*saver_ : nullptr; }

  void save(Learner& learner, plugin::Logbook& logbook);
  void wait_until_written();

  // The last checkpoint and the best, for the run's result.
  void describe_in(Value& result) const;

 private:
  void open_chosen();
  void restore_bookmarks();
  void gather_bookmarks(checkpoint::Snapshot& snapshot);

  link::Child* child_;
  const data::Plan* plan_;
  Supply* supply_;
  collective::World* world_;
  LoopState* state_;
  checkpoint::Store store_;
  Value conditions_;
  std::optional<checkpoint::Opened> opened_;
  std::optional<Saver> saver_;
};

}  // namespace stoker::train
