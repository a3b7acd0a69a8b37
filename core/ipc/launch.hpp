// A child process is either this same program, run as `stoker --role ROLE NUMBER PARENT`, or the
// user's Python, which then loads the same code as a library.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/fd.hpp"
#include "foundation/os/spawn.hpp"
#include "ipc/channel.hpp"

namespace stoker::ipc {

inline constexpr std::string_view role_flag = "--role";

// BLAS and OpenMP read the sizes of their pools from these, at load time.
inline constexpr std::array thread_pool_variables{"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                                  "MKL_NUM_THREADS", "BLIS_NUM_THREADS"};

// A child inherits these descriptors.
enum ChildFd : int {
  channel_fd = 3,
  job_fd,
  board_fd,
  cache_fd,
  banned_samples_fd,
  lock_fd,  // keeps the run locked until the child is gone, even if the supervisor dies
  code_fd,  // see kept_code.hpp
  snapshots_fd,
  first_ring_fd,  // the ring's control block, then its slots
};

struct ChildLaunch {
  std::string role{};
  unsigned number = 0;
  unsigned threads = 1;  // for BLAS and OpenMP pools
  int output = -1;       // the child's stdout and stderr
  int job = -1;
  int board = -1;
  int cache = -1;
  int banned_samples = -1;
  int lock = -1;
  int snapshots = -1;
  std::vector<int> ring{};
  // If this is set, the child joins this process group, and shares the parent's stdin, stdout and
  // stderr. Otherwise the child leads a new group, so that its helpers can be killed with it.
  std::optional<pid_t> terminal_group{};
  std::vector<std::string> wrapper{};  // a command prefix, such as {"gdb", "--args"}
  std::vector<std::pair<std::string, std::string>> environment{};
  Value python{};  // the config's [python] table, if the child needs the interpreter
};

struct Launched {
  pid_t pid = 0;
  std::shared_ptr<Channel> channel;
};

// Describes the process without starting it. `channel` is the child's end.
os::Launch process_for(const ChildLaunch& launch, int channel);

using Spawn = std::function<pid_t(const os::Launch& process)>;
Launched launch_child(const ChildLaunch& launch, const Spawn& spawn = os::spawn);

// Returns ChildLaunch::python for a process that loads these plugins.
Value python_for(const Job& job, const std::vector<std::string>& plugins);

// Jobs are passed in shared memory. A command line would expose their secrets, and a message would
// make the supervisor wait for the child to read it.
os::Fd share_bytes(std::string_view bytes);
std::string shared_bytes(const os::Fd& memory);

template <class T>
T read_shared(const os::Fd& memory) {
  return unpack<T>(shared_bytes(memory)).value();
}

}  // namespace stoker::ipc
