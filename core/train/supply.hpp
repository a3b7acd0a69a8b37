#pragma once

#include <optional>

#include "data/feed.hpp"
#include "device/conveyor.hpp"

namespace stoker::train {

// Batches where the model wants them: the feed, the rank's device, and the way from one to the
// other. Each batch is taken, and then used; the next may be taken in between.
class Supply {
 public:
  Supply(const data::Plan& plan, plugin::Services& services);

  // Null on the CPU.
  device::Device* device() { return device_ ? &*device_ : nullptr; }
  data::Quarantine& quarantine() { return feed_.quarantine(); }
  const data::Quarantine& quarantine() const { return feed_.quarantine(); }

  // Drops what has been taken and not used.
  void start_from(const data::Cursor& cursor);
  void close() { feed_.close(); }

  // Null if a stop is requested while it waits.
  const data::BatchView* take(const data::Work& work);
  void begin_use();
  void end_use();
  // Waits until the device has all that has been used.
  void finish();

  // For loaders, since the last call.
  double take_waited_seconds() { return std::exchange(waited_seconds_, 0); }

 private:
  void release_copied();

  link::Child* child_;
  data::Feed feed_;  // first, so that its slots outlive the copies
  std::optional<device::Device> device_;
  std::optional<device::Conveyor> conveyor_;
  std::uint64_t used_loads_ = 0;
  std::uint64_t released_loads_ = 0;
  double waited_seconds_ = 0;
};

}  // namespace stoker::train
