#include "foundation/os/limits.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "foundation/base/text.hpp"

namespace stoker::os {
namespace {

// Returns this process's cgroups for a controller and their ancestors, whose limits apply too.
// Inside a container, only the topmost folder may exist.
std::vector<Path> cgroup_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  for (const std::string& line :
       split(try_read_file(root / "proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> parts = split(line, ':');
    if (parts.size() < 3) {
      continue;
    }
    const bool unified = parts[1].empty();
    if (!unified && std::ranges::count(split(parts[1], ','), controller) == 0) {
      continue;
    }
    folders.push_back(unified ? root / "sys/fs/cgroup" : root / "sys/fs/cgroup" / controller);
    for (const Path& part :
         Path(line.substr(parts[0].size() + parts[1].size() + 2)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// Returns nothing for "max" and "-1", which mean no limit.
std::optional<std::uint64_t> number_in(const Path& file, std::size_t word = 0) {
  const std::vector<std::string> words = split(trim(try_read_file(file).value_or("")), ' ');
  return word < words.size() ? parse_count(words[word]) : std::nullopt;
}

std::optional<std::uint64_t> room_in_cgroup(const Path& folder) {
  const bool unified = os::exists(folder / "memory.max");
  const auto limit = number_in(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) {
    return std::nullopt;
  }
  const std::uint64_t used =
      number_in(folder / (unified ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  const std::string statistics = try_read_file(folder / "memory.stat").value_or("");
  const std::string prefix = unified ? "" : "total_";
  const std::uint64_t reclaimable =
      number_after(statistics, prefix + "inactive_file ").value_or(0) +
      number_after(statistics, prefix + "active_file ").value_or(0);
  return *limit - std::min(*limit, used - std::min(used, reclaimable));
}

}  // namespace

std::optional<double> cpu_quota(const Path& root) {
  std::optional<double> least;
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    const bool unified = os::exists(folder / "cpu.max");
    const auto quota = number_in(folder / (unified ? "cpu.max" : "cpu.cfs_quota_us"));
    const auto period =
        unified ? number_in(folder / "cpu.max", 1) : number_in(folder / "cpu.cfs_period_us");
    if (quota && period && *period > 0) {
      const double cpus = static_cast<double>(*quota) / static_cast<double>(*period);
      least = std::min(least.value_or(cpus), cpus);
    }
  }
  return least;
}

unsigned cpu_budget() {
  std::array<cpu_set_t, 8> mask{};  // one cpu_set_t holds only 1,024 CPUs
  double cpus = 1;
  if (::sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    cpus = CPU_COUNT_S(sizeof(mask), mask.data());
  }
  return static_cast<unsigned>(std::max(1.0, std::min(cpus, cpu_quota().value_or(cpus))));
}

std::uint64_t open_file_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

MemoryRoom available_memory(const Path& root) {
  MemoryRoom room{std::numeric_limits<std::uint64_t>::max(), "nothing"};
  const auto limit_to = [&](std::optional<std::uint64_t> bytes, const char* by) {
    if (bytes && *bytes < room.bytes) {
      room = {*bytes, by};
    }
  };
  if (const auto kibibytes =
          number_after(try_read_file(root / "proc/meminfo").value_or(""), "MemAvailable:")) {
    limit_to(*kibibytes * 1024, "this machine");
  }
  for (const Path& folder : cgroup_folders(root, "memory")) {
    limit_to(room_in_cgroup(folder), "the job's memory limit (cgroup)");
  }
  rlimit address_space{};
  if (::getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    limit_to(address_space.rlim_cur, "the limit on address space (ulimit -v)");
  }
  return room;
}

OomCounter::OomCounter(const Path& root) : file_(root / "proc/vmstat") {
  for (const Path& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"memory.oom_control", "memory.events"}) {
      file_ = os::exists(folder / name) ? folder / name : file_;
    }
  }
}

std::uint64_t OomCounter::read() const {
  return number_after(try_read_file(file_).value_or(""), "oom_kill ").value_or(0);
}

}  // namespace stoker::os
