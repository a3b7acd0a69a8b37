#pragma once

#include "rank/runtime/batch_report.hpp"
#include "rank/runtime/batch_source.hpp"

namespace stoker::runtime {

// Takes batches in step with the other ranks. All ranks vote on each batch before any of them runs
// it, and the votes also carry the results of the batches before it.
class SyncedBatches {
 public:
  // A loop implements this to add its own requests to each vote, and to receive the result.
  class Client {
   public:
    virtual ~Client() = default;

   protected:
    friend SyncedBatches;
    virtual void add_to(Vote& /*own*/) {}
    virtual void on_agreed(const Vote& agreed) = 0;
  };

  SyncedBatches(Runtime& rank, data::Plan& plan, Client& client);

  BatchSource& source() { return source_; }

  // Drops what has been taken ahead, and goes on from the cursor.
  void start_from(const data::Cursor& cursor);

  // Returns the merged vote on this batch, which must be the next one in the schedule.
  Vote take(const data::Work& work);

  // Says whether a batch that was taken ahead has failed in a way that needs a fresh process.
  bool needs_restart() const;

  // Moves the cursor past the batch that was taken, and calls `use` with it and with its report.
  template <class Use>
  void run(const data::Work& work, data::Cursor& cursor, Use use) {
    const data::BatchView& view = *proposed_;
    source_.advance(cursor, work, view);
    if (looks_ahead_) {
      propose(plan_->schedule.next(cursor));
    }
    use_batch(work, view, use);
    if (looks_ahead_) {
      next_ = wait_for_all();
    } else {
      synchronize();
    }
  }

  // Calls `use` as run() does, but drops the report. start_from() must follow.
  template <class Use>
  void try_out(const data::Work& work, Use use) {
    use_batch(work, *proposed_, use);
    reports_.read();
  }

  // Waits for the device and for all ranks, so that the results of all batches are known.
  void synchronize();
  bool is_synchronized() const { return reports_.unread() == 0; }

  // Returns the rank's waits since the last call.
  WaitTimes take_waits() { return std::exchange(waits_, {}); }

 private:
  template <class Use>
  void use_batch(const data::Work& work, const data::BatchView& view, Use& use) {
    const bool trains = work.set == data::training_set;
    const device::Range range(rank_->device(), trains ? "stoker: train" : "stoker: evaluate");
    rank_->enter(trains ? ipc::Phase::training : ipc::Phase::evaluating);
    BatchReport& report = reports_.begin();
    source_.begin_use();
    use(view, report);
    report.end();
    source_.end_use();
  }

  void propose(const std::optional<data::Work>& work);
  void send(NextBatch next, std::size_t reports_left_unread);
  Vote wait_for_all();

  Runtime* rank_;
  const data::Plan* plan_;
  Client* client_;
  bool looks_ahead_;
  BatchSource source_;
  Reports reports_;
  const data::BatchView* proposed_ = nullptr;
  std::optional<Vote> next_;
  WaitTimes waits_;
};

}  // namespace stoker::runtime
