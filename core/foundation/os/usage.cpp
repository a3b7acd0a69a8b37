#include "foundation/os/usage.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <ctime>

#include "foundation/base/text.hpp"

namespace stoker::os {
namespace {

bool is_being_killed(std::string_view status) {
  const std::string_view mask = text_after(status, "ShdPnd:");
  std::uint64_t pending = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), pending, 16);
  return (pending & (1U << (SIGKILL - 1U))) != 0;
}

std::uint64_t count_open_files(const Path& folder) {
  // Linux 6.2 and later give the count as the folder's size.
  if (struct stat status{}; ::stat(folder.c_str(), &status) == 0 && status.st_size > 0) {
    return static_cast<std::uint64_t>(status.st_size);
  }
  try {
    return names_in(folder).size();
  } catch (const Failure&) {
    return 0;
  }
}

double cpu_seconds_of(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(pid, &clock) == 0) {
    ::clock_gettime(clock, &used);
  }
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

std::uint64_t room_below(pid_t pid, decltype(RLIMIT_AS) resource, std::uint64_t used) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::prlimit(pid, resource, nullptr, &limit);
  return limit.rlim_cur - std::min<std::uint64_t>(limit.rlim_cur, used);
}

}  // namespace

std::optional<Usage> usage_of(pid_t pid) {
  const Path folder = "/proc/" + std::to_string(pid);
  const std::string status = try_read_file(folder / "status").value_or("");
  const auto memory = number_after(status, "RssAnon:");
  if (!memory || is_being_killed(status)) {
    return std::nullopt;
  }
  return Usage{*memory * 1024, number_after(status, "VmSize:").value_or(0) * 1024,
               count_open_files(folder / "fd"), cpu_seconds_of(pid)};
}

ResourceUsage own_resource_usage() {
  const auto files = static_cast<std::int64_t>(count_open_files("/proc/self/fd"));
  // The buffer is on the stack, so the heap can't grow between the kernel's count and malloc's.
  std::array<char, 16384> buffer{};
  const File file("/proc/self/status", O_RDONLY);
  const ssize_t length = ::read(file.fd().get(), buffer.data(), buffer.size());
  const std::string_view status(buffer.data(),
                                static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
  const auto number = [&](const char* label) {
    return static_cast<std::int64_t>(number_after(status, label).value_or(0));
  };
#if __GLIBC_PREREQ(2, 33)
  const auto free_bytes = static_cast<std::int64_t>(::mallinfo2().fordblks);
#else
  const std::int64_t free_bytes = static_cast<std::uint32_t>(::mallinfo().fordblks);
#endif
  return {files, number("Threads:"), number("VmData:") * 1024 - free_bytes};
}

std::uint64_t room_for_files(pid_t pid, const Usage& usage) {
  return room_below(pid, RLIMIT_NOFILE, usage.open_files);
}

MemoryRoom room_for_memory(pid_t pid, const Usage& usage) {
  const MemoryRoom shared = available_memory();
  const std::uint64_t own = room_below(pid, RLIMIT_AS, usage.address_bytes);
  return own < shared.bytes ? MemoryRoom{own, "the limit on address space (ulimit -v)"} : shared;
}

}  // namespace stoker::os
