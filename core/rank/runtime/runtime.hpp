#pragma once

#include <functional>
#include <optional>

#include "foundation/os/work_queue.hpp"
#include "rank/runtime/consensus.hpp"
#include "rank/runtime/extensions.hpp"

namespace stoker::runtime {

// What every rank has, whichever loop it runs: its device, the other ranks, and its link to the
// supervisor. A loop adds SyncedBatches to take batches, and a Checkpointer to save and resume.
class Runtime {
 public:
  // Opens the device, and waits until all ranks have met.
  explicit Runtime(ipc::Child& child);

  ipc::Child& child() const { return *services_.child; }
  plugin::Services& services() { return services_; }
  collective::World& world() { return world_; }
  Consensus& consensus() { return consensus_; }

  // Returns null on the CPU.
  device::Device* device() { return device_ ? &*device_ : nullptr; }

  // Tells the watchdog what the rank is doing, and counts as progress.
  void enter(ipc::Phase phase) const { services_.thread_status->enter(phase); }

  // Later log entries and collectives are labelled with this step.
  void set_step(std::uint64_t step);

  // Shows the latest update in the run's status.
  void publish(std::uint64_t step, std::uint64_t epoch) const;

  // Sends all that has been logged.
  void flush();

  // Calls flush() at most once every 50 ms, and returns whether it has done so.
  bool flush_if_due(std::uint64_t step, double now);

  // Sends the supervisor the message that `work` returns, or the failure that it throws. Call this
  // before the plugins are destroyed, which may take long, or crash.
  void report(const std::function<ipc::ChildMessage()>& work);

  // Calls the plugins' shutdown hooks.
  void shut_down();

 private:
  void read_device_if_due(std::uint64_t step, double now);
  void wait_for_failure() const;

  plugin::Services services_;
  std::optional<device::Device> device_;
  collective::World world_;
  Extensions extensions_;
  Consensus consensus_;
  std::optional<os::WorkQueue> readings_;  // only with a device
  double next_reading_time_ = 0;
  double last_flush_time_ = 0;
};

}  // namespace stoker::runtime
