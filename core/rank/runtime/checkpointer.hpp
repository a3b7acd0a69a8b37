#pragma once

#include <optional>

#include "rank/runtime/runtime.hpp"
#include "rank/runtime/saver.hpp"
#include "storage/checkpoint/snapshot_memory.hpp"

namespace stoker::runtime {

// A checkpoint is a transaction of all ranks. Each rank takes a snapshot, and writes it on a thread
// while training goes on. Rank 0 writes the manifest last, and then gives the checkpoint its name.
class Checkpointer {
 public:
  explicit Checkpointer(Runtime& rank);

  const checkpoint::Store& store() const { return store_; }

  // All ranks call this, and get the newest snapshot, or checkpoint that is not damaged.
  std::optional<checkpoint::Opened> open_newest();

  // Call this after open_newest(), and before the functions below.
  void start_saving(const config::CheckpointSettings& settings);

  // All ranks call begin(), fill the snapshot, and call commit(). Only rank 0's manifest is kept.
  checkpoint::Snapshot begin(std::uint64_t step);
  void commit(checkpoint::Snapshot snapshot);

  // Returns the number of a snapshot that the supervisor has newly asked for, or else 0.
  std::uint64_t take_snapshot_request();
  // These two take the place of begin() and commit() for a snapshot that stays in memory.
  checkpoint::Snapshot begin_in_memory(std::uint64_t number, std::uint64_t step);
  void keep_in_memory(checkpoint::Snapshot snapshot, bool is_whole);
  // Call this when a step has given a finite loss, which shows that earlier weights are usable.
  void on_good_step();

  Saver& saver() { return saver_.value(); }

 private:
  // Drops the per-rank files that equal rank 0's. Returns the ranks other than 0 that have files to
  // write.
  std::vector<unsigned> agree_on_parts(checkpoint::Snapshot& snapshot);
  std::vector<unsigned> settle_files(checkpoint::Snapshot& snapshot);

  Runtime* rank_;
  checkpoint::Store store_;
  std::optional<Saver> saver_;
  std::uint64_t transactions_ = 0;
  double begin_time_ = 0;
  checkpoint::SnapshotMemory memory_;
  std::uint64_t snapshot_number_ = 0;
  std::uint64_t seen_request_ = 0;
  std::optional<ipc::SnapshotTaken> unreported_;
};

}  // namespace stoker::runtime
