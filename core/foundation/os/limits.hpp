// These find what this process may use, which is less than the machine in a container or Slurm job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "foundation/os/files.hpp"

namespace stoker::os {

// `root` is the folder that holds proc/ and sys/. Both cgroup v1 and v2 are read.

// Returns the cgroup's quota as a number of CPUs, such as 1.5.
std::optional<double> cpu_quota(const Path& root = "/");

// Returns the number of CPUs in the affinity mask, capped by the quota, and at least 1.
unsigned cpu_budget();

std::uint64_t open_file_limit();

struct MemoryRoom {
  std::uint64_t bytes;
  std::string limited_by;
};

MemoryRoom available_memory(const Path& root = "/");

// Counts the OOM killer's kills in this process's cgroup, or on the machine if there is no cgroup.
class OomCounter {
 public:
  explicit OomCounter(const Path& root = "/");

  std::uint64_t read() const;

 private:
  Path file_;
};

}  // namespace stoker::os
