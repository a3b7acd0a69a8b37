#pragma once

#include <optional>

#include "rank/runtime/runtime.hpp"
#include "rank/runtime/saver.hpp"

namespace stoker::runtime {

// A checkpoint is a transaction of all ranks. Each rank takes a snapshot, and writes it on a thread
// while training goes on. Rank 0 writes the manifest last, and then gives the checkpoint its name.
class Checkpointer {
 public:
  explicit Checkpointer(Runtime& rank) : rank_(&rank), store_(rank.child().job().checkpoints) {}

  const checkpoint::Store& store() const { return store_; }

  // All ranks call this, and get the newest checkpoint that is not damaged.
  std::optional<checkpoint::Opened> open_newest();

  // Call this after open_newest(), and before the functions below.
  void start_saving(const config::CheckpointSettings& settings);

  // All ranks call begin(), fill the snapshot, and call commit(). Only rank 0's manifest is kept.
  checkpoint::Snapshot begin(std::uint64_t step);
  void commit(checkpoint::Snapshot snapshot);

  Saver& saver() { return saver_.value(); }

 private:
  // Drops the per-rank files that equal rank 0's, and lists the others in the manifest. Returns the
  // ranks other than 0 that have files to write.
  std::vector<unsigned> agree_on_parts(checkpoint::Snapshot& snapshot);

  Runtime* rank_;
  checkpoint::Store store_;
  std::optional<Saver> saver_;
  std::uint64_t transactions_ = 0;
  double begin_time_ = 0;
};

}  // namespace stoker::runtime
