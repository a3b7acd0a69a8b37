#pragma once

#include "foundation/os/work_queue.hpp"
#include "ipc/child.hpp"
#include "rank/device/device.hpp"

namespace stoker::runtime {

// Records the device's utilisation and memory every few seconds. It uses a thread, since the driver
// may be slow to answer.
class DeviceReadings {
 public:
  DeviceReadings(ipc::Child& child, const device::Device& device)
      : child_(&child), driver_(device.shared_driver()) {}

  void take_if_due(std::uint64_t step, double now);

 private:
  ipc::Child* child_;
  std::shared_ptr<device::Driver> driver_;
  double next_time_ = 0;
  os::WorkQueue queue_{"stoker-readings"};
};

}  // namespace stoker::runtime
