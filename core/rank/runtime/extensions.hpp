// Exposes a rank's collectives and device to its model and hooks, as ABI extensions.
#pragma once

#include "host/plugin/services.hpp"
#include "rank/collective/world.hpp"

namespace stoker::runtime {

class Extensions {
 public:
  // `device` may be null.
  Extensions(plugin::Services& services, collective::World& world, device::Device* device);
  Extensions(const Extensions&) = delete;
  Extensions& operator=(const Extensions&) = delete;

 private:
  struct CollectiveTable : stoker_collective {
    collective::World* world;
    ipc::ProcessStatus* status;
  };
  struct DeviceTable : stoker_device {
    device::Device* device;
  };

  void fill_collective_table(collective::World& world);
  void fill_device_table(device::Device& device);

  std::string address_;
  std::string interface_;
  CollectiveTable collective_{};
  DeviceTable device_{};
};

}  // namespace stoker::runtime
