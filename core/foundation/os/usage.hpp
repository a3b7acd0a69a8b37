// These functions read /proc, and so may block.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "foundation/os/limits.hpp"

namespace stoker::os {

struct Usage {
  std::uint64_t memory_bytes = 0;  // resident, without mapped files and shared memory
  std::uint64_t address_bytes = 0;
  std::uint64_t open_files = 0;
  double cpu_seconds = 0;
};

// Returns nothing if the process is dead or dying.
std::optional<Usage> usage_of(pid_t pid);

// The resources that this process holds, or the difference between two readings.
struct ResourceUsage {
  std::int64_t files = 0;
  std::int64_t threads = 0;
  std::int64_t bytes = 0;  // private writable memory, less malloc's free blocks

  ResourceUsage operator+(const ResourceUsage& other) const {
    return {files + other.files, threads + other.threads, bytes + other.bytes};
  }
  ResourceUsage operator-(const ResourceUsage& other) const {
    return {files - other.files, threads - other.threads, bytes - other.bytes};
  }
  ResourceUsage lesser(const ResourceUsage& other) const {
    return {std::min(files, other.files), std::min(threads, other.threads),
            std::min(bytes, other.bytes)};
  }
};
ResourceUsage own_resource_usage();

// These return how much more a process may use before it reaches a limit.
std::uint64_t room_for_files(pid_t pid, const Usage& usage);
MemoryRoom room_for_memory(pid_t pid, const Usage& usage);

}  // namespace stoker::os
