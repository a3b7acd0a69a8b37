#pragma once

#include <optional>

namespace stoker::device {

// How busy a GPU is, from NVML. That comes with the driver, but containers often leave it out.
class Monitor {
 public:
  explicit Monitor(const char* pci_bus_id);

  std::optional<double> busy_share() const;

 private:
  // As NVML lays it out.
  struct Rates {
    unsigned gpu_percent;
    unsigned memory_percent;
  };

  void* card_ = nullptr;
  int (*read_rates_)(void* card, Rates* rates) = nullptr;
};

}  // namespace stoker::device
