#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "data/order/plan.hpp"
#include "data/order/quarantine.hpp"
#include "data/order/stream_states.hpp"
#include "data/pipeline/batch_maker.hpp"
#include "data/ring/batch_view.hpp"
#include "data/ring/ring.hpp"

namespace stoker::data {

// The rank's end of the ring. It keeps the ring full of orders, and returns the batches in order.
class Prefetcher {
 public:
  Prefetcher(const Plan& plan, plugin::Services& services);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() { close(); }

  // Opens the datasets if the rank has no loaders. Call it before the first take().
  void open_datasets(plugin::Services& services);
  // Tells the loaders to exit.
  void close() { ring_.close(); }

  // Restore the stream states and the quarantine before start_from().
  StreamStates& stream_states() { return stream_states_; }
  Quarantine& quarantine() { return quarantine_; }

  // Drops what was prefetched, and goes on from `cursor`.
  void start_from(const Cursor& cursor);
  // Call this with the run's cursor after each batch of a stream, whose end can't be predicted.
  void confirm(const Cursor& cursor);

  // Returns the rank's part of `whole`, which must be the schedule's next batch, or null if a stop
  // is requested during the wait. The last two views stay valid. The caller must quarantine the
  // samples that a view has skipped.
  BatchView* take(const Work& whole);
  // Says whether a slot must be released before the next batch can be taken.
  bool is_exhausted() const { return taken_ == released_ + ring_.size(); }
  // Releases the slot of the oldest batch that was taken.
  void release();
  std::shared_ptr<void> detach() { return ring_.slot(released_ % ring_.size()).detach(); }

  std::size_t last_slot() const { return (taken_ - 1) % ring_.size(); }
  const Slot& slot(std::size_t number) { return ring_.slot(number); }

 private:
  void order_ahead();
  void place_order(const Work& work, std::uint64_t ticket);
  // Returns the loader that has the shard.
  unsigned address_to_shard(const Work& work, Slot& slot);
  BatchView* fetch(const Work& work);
  void announce();
  bool wait_for(std::size_t slot);

  const Plan* plan_;
  ipc::Board* board_;
  ipc::ThreadStatus* thread_status_;
  Ring ring_;
  Quarantine quarantine_;
  StreamStates stream_states_;
  std::optional<BatchMaker> own_maker_;
  std::array<BatchView, 2> views_;
  std::vector<std::optional<ipc::SampleId>> known_good_;  // by set
  Cursor ahead_;
  std::optional<std::size_t> guessed_set_;  // a stream with orders that aren't confirmed
  std::uint64_t ordered_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t released_ = 0;
  std::uint32_t unannounced_ = 0;
};

}  // namespace stoker::data
