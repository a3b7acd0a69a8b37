#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "rank/collective/backend.hpp"
#include "rank/collective/peer_wait.hpp"
#include "rank/device/device.hpp"

namespace stoker::collective {

// Runs collectives on device memory, on a separate stream from the model's.
class DeviceLink {
 public:
  DeviceLink(device::Device& device, std::unique_ptr<Fabric> fabric, PeerWait& peer_wait,
             ipc::CollectiveLog& log);
  DeviceLink(const DeviceLink&) = delete;
  DeviceLink& operator=(const DeviceLink&) = delete;
  ~DeviceLink() { device_->set_wait_callback({}); }

  // `share` broadcasts rank 0's string to every rank.
  void join(unsigned rank, unsigned ranks, const std::function<std::string(std::string)>& share);

  void issue(std::uint64_t number, const Operation& operation);
  // Makes the device's stream wait for a collective. Returns false unless it is pending here.
  bool order_after(std::uint64_t number);

 private:
  struct Pending {
    std::uint64_t number;
    device::Event started;
    device::Event finished;
  };

  // Logs finished collectives as complete. Returns whether the device is inside a collective.
  bool retire_finished();
  template <class Call>
  auto in_fabric(Call call);
  void await_fabric();
  device::Event take_event();

  device::Device* device_;
  device::Driver* driver_;
  std::unique_ptr<Fabric> fabric_;
  PeerWait* peer_wait_;
  ipc::CollectiveLog* log_;
  device::Stream stream_;
  std::deque<Pending> pending_;
  std::vector<device::Event> spare_events_;
};

// Throws if the NCCL module can't be loaded.
const NcclModule& nccl();

// The simulated device's memory is host memory, so its fabric uses the mesh (null for one rank).
std::unique_ptr<Fabric> simulated_fabric(std::shared_ptr<Mesh> mesh, device::Driver& driver);

}  // namespace stoker::collective
