#include "rank/device/cuda/monitor.hpp"

#include <dlfcn.h>

namespace stoker::device {

Monitor::Monitor(const char* pci_bus_id) {
  void* library = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return;
  }
  const auto start = reinterpret_cast<int (*)()>(::dlsym(library, "nvmlInit_v2"));
  const auto find = reinterpret_cast<int (*)(const char*, void**)>(
      ::dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"));
  if (start != nullptr && find != nullptr && start() == 0 && find(pci_bus_id, &card_) == 0) {
    read_rates_ =
        reinterpret_cast<decltype(read_rates_)>(::dlsym(library, "nvmlDeviceGetUtilizationRates"));
  }
}

std::optional<double> Monitor::busy_share() const {
  Rates rates{};
  return read_rates_ != nullptr && read_rates_(card_, &rates) == 0
             ? std::optional(rates.gpu_percent / 100.0)
             : std::nullopt;
}

}  // namespace stoker::device
