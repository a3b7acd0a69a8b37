// What this process may really use, which in a container or a Slurm job is less than the machine
// has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "foundation/os/files.hpp"

namespace stoker::os {

// `root` stands for "/", above proc/ and sys/. Both versions of cgroups are read.

// In CPUs, as 1.5.
std::optional<double> cpu_quota(const Path& root = "/");

// The CPUs of the affinity mask, within the quota; at least one.
unsigned cpu_budget();

std::uint64_t open_file_limit();

struct MemoryRoom {
  std::uint64_t bytes;
  std::string limited_by;
};

MemoryRoom available_memory(const Path& root = "/");

// A count of the processes that the kernel has killed for want of memory, in our cgroup or, without
// one, on this machine.
class OomCounter {
 public:
  explicit OomCounter(const Path& root = "/");

  std::uint64_t read() const;

 private:
  Path file_;
};

}  // namespace stoker::os
