#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "config/settings.hpp"
#include "foundation/os/work_queue.hpp"
#include "ipc/child.hpp"
#include "storage/checkpoint/retention.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::runtime {

// Writes snapshots on a thread of its own, and removes the checkpoints that they make unwanted.
// Only rank 0 removes checkpoints and finds that one is due.
class Saver {
 public:
  // Reads the manifests in `store`, which must hold nothing newer than the run's position.
  Saver(ipc::Child& child, const checkpoint::Store& store,
        const config::CheckpointSettings& settings);

  // These are the reasons for a checkpoint that other ranks can't know of.
  bool is_overdue(double now) const;
  // Code for evaluations and an epoch's end runs seldom, so it fails late. A save before it bounds
  // what is then redone.
  bool is_due_before_callbacks(std::uint64_t step, double now) const;
  bool would_be_best(std::uint64_t step, const Value& metrics) const;

  // Returns once a new snapshot may be taken: one may wait while another is written, but no more,
  // since each is a whole copy of the model.
  void wait_for_room() const;
  // Rank 0 calls this. `start` is when the snapshot began to be taken.
  void save(checkpoint::Snapshot snapshot, ipc::AwaitParts parts, double start);

  // The other ranks call this.
  void save_part(checkpoint::Snapshot snapshot, std::uint64_t transaction);
  // Removes what the saves so far have made unwanted. It waits for this call, since a checkpoint
  // can't replace a good one before its own weights have given a finite loss.
  void remove_unwanted();
  void wait_until_written() const { wait_for_backlog(0); }

  void throw_if_failed() const;

  std::optional<checkpoint::Kept> best() const { return retention_.best(); }

 private:
  void wait_for_backlog(std::size_t most) const;
  void post(std::function<void()> job, std::size_t weight);
  void write(checkpoint::Snapshot& snapshot, const ipc::AwaitParts& parts, double start);

  template <class Answer>
  Answer ask_supervisor(const ipc::ChildMessage& request, ipc::Phase phase);

  ipc::Child* child_;
  checkpoint::Store store_;
  config::CheckpointSettings settings_;
  checkpoint::Retention retention_;
  std::vector<std::uint64_t> unwanted_;
  double last_save_time_;
  std::uint64_t last_step_ = 0;
  double snapshot_seconds_ = 0;  // for which the latest save held training up
  os::WorkQueue queue_{"stoker-saver"};
};

}  // namespace stoker::runtime
