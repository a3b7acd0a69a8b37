// What another process uses. These read /proc, and so may block.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "os/limits.hpp"

namespace stoker::os {

struct Usage {
  std::uint64_t memory_bytes = 0;  // resident, without mapped files and shared memory
  std::uint64_t address_bytes = 0;
  std::uint64_t open_files = 0;
  double cpu_seconds = 0;
};

// Nothing if the process is dead or dying.
std::optional<Usage> usage_of(pid_t pid);

// What it may still take.
std::uint64_t room_for_files(pid_t pid, const Usage& usage);
MemoryRoom room_for_memory(pid_t pid, const Usage& usage);

}  // namespace stoker::os
