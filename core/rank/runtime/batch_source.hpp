#pragma once

#include <optional>

#include "data/order/sampler.hpp"
#include "data/ring/prefetcher.hpp"
#include "rank/device/batch_uploader.hpp"
#include "rank/runtime/runtime.hpp"

namespace stoker::runtime {

// Delivers batches from the prefetcher to the model, through the batch uploader if there is a
// device. Each batch is first taken and then used. The next batch may be taken in between.
class BatchSource {
 public:
  // Attaches this source's sampler to the plan's schedule.
  BatchSource(data::Plan& plan, Runtime& rank);

  data::Quarantine& quarantine() { return prefetcher_.quarantine(); }

  data::StreamStates& stream_states() { return prefetcher_.stream_states(); }

  void open_datasets(plugin::Services& services) { prefetcher_.open_datasets(services); }
  // Drops the batches that have been taken but not used.
  void start_from(const data::Cursor& cursor);
  void close() { prefetcher_.close(); }
  // Moves the cursor past a stream's empty batch. Returns whether the pass is over.
  bool pass_over(data::Cursor& cursor, const data::Work& work);
  // Moves the cursor past a batch that will be used.
  void advance(data::Cursor& cursor, const data::Work& work, const data::BatchView& view);

  // Returns null if a stop is requested while it waits for the batch.
  const data::BatchView* take(const data::Work& work);
  void begin_use();
  void end_use();
  // Returns the table through which a model can keep the current batch's memory.
  const stoker_lender* lease_table() const { return &lease_table_; }
  // Waits until the device has finished all queued work.
  void finish();

  // Returns how long the rank has waited for loaders since the last call.
  double take_waited_seconds() { return std::exchange(waited_seconds_, 0); }

 private:
  struct LeaseTable : stoker_lender {
    BatchSource* batch_source;
  };

  void release_copied();
  std::shared_ptr<void> keep();

  ipc::Child* child_;
  const data::Plan* plan_;
  data::Sampler sampler_;
  data::Prefetcher prefetcher_;  // must outlive the uploader, which copies from its slots
  device::Device* device_;
  std::optional<device::BatchUploader> uploader_;
  std::uint64_t used_loads_ = 0;
  std::uint64_t released_loads_ = 0;
  double waited_seconds_ = 0;
  LeaseTable lease_table_{};
  std::shared_ptr<void> kept_;  // the current batch's memory, if the model keeps it
};

}  // namespace stoker::runtime
