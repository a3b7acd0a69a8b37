#pragma once

#include <optional>

namespace stoker::device {

// Reads a GPU's utilisation from NVML, which comes with the driver but is often not in containers.
class Monitor {
 public:
  explicit Monitor(const char* pci_bus_id);

  std::optional<double> busy_share() const;

 private:
  // This struct has the layout of nvmlUtilization_t.
  struct Rates {
    unsigned gpu_percent;
    unsigned memory_percent;
  };

  void* card_ = nullptr;
  int (*read_rates_)(void* card, Rates* rates) = nullptr;
};

}  // namespace stoker::device
