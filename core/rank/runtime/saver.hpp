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

// Writes snapshots on a background thread, and removes the checkpoints that they supersede. Only
// rank 0 removes checkpoints, and only rank 0 decides that a checkpoint is due.
class Saver {
 public:
  // Reads the manifests in `store`, which must hold nothing newer than the run's position.
  Saver(ipc::Child& child, const checkpoint::Store& store,
        const config::CheckpointSettings& settings);

  // The next three functions give reasons to save that only rank 0 knows.
  bool is_overdue(double now) const;
  // Code for evaluations and for an epoch's end runs seldom, so its bugs show late. Saving before
  // that code runs limits the work that a restart must repeat.
  bool is_due_before_callbacks(std::uint64_t step, double now) const;
  bool would_be_best(std::uint64_t step, const Value& metrics) const;

  // Blocks until a new snapshot may be taken. Each snapshot is a whole copy of the model, so at
  // most one may be queued while another is being written.
  void wait_for_room() const;
  // Rank 0 calls this. `start` is the time at which the rank began to take the snapshot.
  void save(checkpoint::Snapshot snapshot, ipc::AwaitParts parts, double start);

  // Ranks other than 0 call this.
  void save_part(checkpoint::Snapshot snapshot, std::uint64_t transaction);
  // Removes the checkpoints that newer ones have superseded. save() doesn't do this, since a
  // checkpoint must not replace a good one before its weights have given a finite loss.
  void remove_unwanted();
  void wait_until_written() const { wait_for_backlog(0); }

  bool is_idle() const { return queue_.backlog() == 0 && !queue_.failure(); }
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
  double snapshot_seconds_ = 0;  // how long the latest save paused training
  os::WorkQueue queue_{"stoker-saver"};
};

}  // namespace stoker::runtime
