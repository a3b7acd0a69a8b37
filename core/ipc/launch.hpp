// Starting a process of the run: this same program, as `stoker --role ROLE NUMBER PARENT`; or the
// user's Python, which then loads the same code as a library.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/fd.hpp"
#include "ipc/channel.hpp"

namespace stoker::ipc {

inline constexpr std::string_view role_flag = "--role";

// The descriptors that a child finds.
enum ChildFd : int {
  channel_fd = 3,
  job_fd,
  board_fd,
  cache_fd,
  banned_samples_fd,
  lock_fd,        // the run's lock, so that it outlives the supervisor until the child is gone
  code_fd,        // see kept_code.hpp
  first_ring_fd,  // the ring's control block, then its slots
};

struct ChildLaunch {
  std::string role{};
  unsigned number = 0;
  unsigned threads = 1;  // for BLAS and OpenMP pools, which read their size at load time
  int output = -1;       // its stdout and stderr
  int job = -1;
  int board = -1;
  int cache = -1;
  int banned_samples = -1;
  int lock = -1;
  std::vector<int> ring{};
  // If set, it joins this process group, and gets our stdin, stdout and stderr. Otherwise it leads
  // a group of its own, by which its helpers can be ended with it.
  std::optional<pid_t> terminal_group{};
  std::vector<std::string> wrapper{};  // a command that runs it, as {"gdb", "--args"}
  std::vector<std::pair<std::string, std::string>> environment{};
  Value python{};  // the config's table of that name, if it needs the interpreter
};

struct Launched {
  pid_t pid = 0;
  std::shared_ptr<Channel> channel;
};

Launched launch_child(const ChildLaunch& launch);

// For ChildLaunch::python, in a process that loads these plugins.
Value python_for(const Job& job, const std::vector<std::string>& plugins);

// A job goes into memory. A command line would show its secrets, and with a message the supervisor
// would have to wait for the child to read it.
os::Fd share_bytes(std::string_view bytes);
std::string shared_bytes(const os::Fd& memory);

template <class T>
T read_shared(const os::Fd& memory) {
  return unpack<T>(shared_bytes(memory)).value();
}

}  // namespace stoker::ipc
