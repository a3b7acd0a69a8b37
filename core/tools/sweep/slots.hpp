// Dividing a machine among the trials that run side by side.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace stoker::sweep {

struct Resources {
  std::uint64_t cpus = 1;
  std::uint64_t gpus = 0;
  std::uint64_t memory_bytes = 1;
};

struct Slot {
  std::uint64_t cpus;
  std::vector<std::uint64_t> gpus;  // indices among the visible GPUs
};

// `need` is the most that any trial needs. More slots than fit are given only if they are `asked`
// for, and those slots then share the machine.
std::vector<Slot> divide(const Resources& machine, const Resources& need, std::uint64_t trials,
                         std::optional<std::uint64_t> asked);

}  // namespace stoker::sweep
