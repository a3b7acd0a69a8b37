#include "tools/sweep/slots.hpp"

#include <algorithm>

namespace stoker::sweep {

std::vector<Slot> divide(const Resources& machine, const Resources& need, std::uint64_t trials,
                         std::optional<std::uint64_t> asked) {
  const std::uint64_t fitting =
      std::min(need.gpus > 0 ? machine.gpus / need.gpus : machine.cpus / need.cpus,
               machine.memory_bytes / need.memory_bytes);
  const std::uint64_t count = std::max<std::uint64_t>(std::min(asked.value_or(fitting), trials), 1);
  std::vector<Slot> slots(count, {std::max<std::uint64_t>(machine.cpus / count, 1), {}});
  for (std::uint64_t next = 0; Slot & slot : slots) {
    while (slot.gpus.size() < need.gpus) {
      slot.gpus.push_back(next++ % machine.gpus);
    }
  }
  return slots;
}

}  // namespace stoker::sweep
