#pragma once

#include <optional>

#include "data/feed.hpp"
#include "data/sampler.hpp"
#include "device/conveyor.hpp"

namespace stoker::train {

// Batches where the model wants them: the feed, the rank's device, and the way from one to the
// other. Each batch is taken, and then used; the next may be taken in between.
class Supply {
 public:
  // Gives the plan's schedule its sampler.
  Supply(data::Plan& plan, plugin::Services& services);

  // Null on the CPU.
  device::Device* device() { return device_ ? &*device_ : nullptr; }
  data::Quarantine& quarantine() { return feed_.quarantine(); }
  const data::Quarantine& quarantine() const { return feed_.quarantine(); }

  data::Bookmarks& bookmarks() { return feed_.bookmarks(); }

  void open_datasets(plugin::Services& services) { feed_.open_datasets(services); }
  // Drops what has been taken and not used.
  void start_from(const data::Cursor& cursor);
  void close() { feed_.close(); }
  // In place of using a dry batch: moves the cursor on. Returns whether the pass is over.
  bool pass_over(data::Cursor& cursor, const data::Work& work);
  // Moves the cursor past a batch that will be used.
  void advance(data::Cursor& cursor, const data::Work& work, const data::BatchView& view);

  // Null if a stop is requested while it waits.
  const data::BatchView* take(const data::Work& work);
  void begin_use();
  void end_use();
  // For the batch in use.
  const stoker_lender* lender() const { return &lender_; }
  // Waits until the device has all that has been used.
  void finish();

  // For loaders, since the last call.
  double take_waited_seconds() { return std::exchange(waited_seconds_, 0); }

 private:
  struct Lender : stoker_lender {
    Supply* supply;
  };

  void release_copied();
  std::shared_ptr<void> keep();

  link::Child* child_;
  const data::Plan* plan_;
  data::Sampler sampler_;
  data::Feed feed_;  // first, so that its slots outlive the copies
  std::optional<device::Device> device_;
  std::optional<device::Conveyor> conveyor_;
  std::uint64_t used_loads_ = 0;
  std::uint64_t released_loads_ = 0;
  double waited_seconds_ = 0;
  Lender lender_{};
  std::shared_ptr<void> kept_;  // of the batch in use
};

}  // namespace stoker::train
