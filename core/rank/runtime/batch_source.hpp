#pragma once

#include <optional>

#include "data/order/sampler.hpp"
#include "data/ring/prefetcher.hpp"
#include "rank/device/batch_uploader.hpp"
#include "rank/runtime/runtime.hpp"

namespace stoker::runtime {

// Batches where the model wants them: the feed, the rank's device, and the way from one to the
// other. Each batch is taken, and then used; the next may be taken in between.
class BatchSource {
 public:
  // Gives the plan's schedule its sampler.
  BatchSource(data::Plan& plan, Runtime& rank);

  data::Quarantine& quarantine() { return prefetcher_.quarantine(); }
  const data::Quarantine& quarantine() const { return prefetcher_.quarantine(); }

  data::StreamStates& stream_states() { return prefetcher_.stream_states(); }

  void open_datasets(plugin::Services& services) { prefetcher_.open_datasets(services); }
  // Drops what has been taken and not used.
  void start_from(const data::Cursor& cursor);
  void close() { prefetcher_.close(); }
  // In place of using a dry batch: moves the cursor on. Returns whether the pass is over.
  bool pass_over(data::Cursor& cursor, const data::Work& work);
  // Moves the cursor past a batch that will be used.
  void advance(data::Cursor& cursor, const data::Work& work, const data::BatchView& view);

  // Null if a stop is requested while it waits.
  const data::BatchView* take(const data::Work& work);
  void begin_use();
  void end_use();
  // For the batch in use.
  const stoker_lender* lease_table() const { return &lease_table_; }
  // Waits until the device has all that has been used.
  void finish();

  // For loaders, since the last call.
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
  data::Prefetcher prefetcher_;  // first, so that its slots outlive the copies
  device::Device* device_;
  std::optional<device::BatchUploader> uploader_;
  std::uint64_t used_loads_ = 0;
  std::uint64_t released_loads_ = 0;
  double waited_seconds_ = 0;
  LeaseTable lease_table_{};
  std::shared_ptr<void> kept_;  // of the batch in use
};

}  // namespace stoker::runtime
