#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "rank/collective/backend.hpp"
#include "rank/collective/contact.hpp"
#include "rank/device/device.hpp"

namespace stoker::collective {

// Collectives on device memory, on a stream of their own beside the model's.
class DeviceLink {
 public:
  DeviceLink(device::Device& device, std::unique_ptr<Fabric> fabric, Contact& contact,
             ipc::CollectiveLog& log);
  DeviceLink(const DeviceLink&) = delete;
  DeviceLink& operator=(const DeviceLink&) = delete;
  ~DeviceLink() { device_->set_attendant({}); }

  // `share` takes rank 0's text to every rank.
  void join(unsigned rank, unsigned ranks, const std::function<std::string(std::string)>& share);

  void issue(std::uint64_t number, const Operation& operation);
  // Makes the device's stream wait for it. False unless it is an unfinished one of ours.
  bool order_after(std::uint64_t number);

 private:
  struct Pending {
    std::uint64_t number;
    device::Event started;
    device::Event finished;
  };

  // Whether the device is inside a collective.
  bool attend();
  template <class Call>
  auto in_fabric(Call call);
  void await_fabric();
  device::Event take_event();

  device::Device* device_;
  device::Driver* driver_;
  std::unique_ptr<Fabric> fabric_;
  Contact* contact_;
  ipc::CollectiveLog* log_;
  device::Stream stream_;
  std::deque<Pending> pending_;
  std::vector<device::Event> spare_events_;
};

// Throws if it can't be loaded.
const NcclModule& nccl();

// For the simulated device, whose memory the mesh can reach. Without a mesh, it is for one rank.
std::unique_ptr<Fabric> simulated_fabric(std::shared_ptr<Mesh> mesh, device::Driver& driver);

}  // namespace stoker::collective
