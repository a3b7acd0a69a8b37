// Starting a process of the run: this same program, as `stoker --role ROLE NUMBER PARENT`.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "link/channel.hpp"
#include "os/fd.hpp"

namespace stoker::link {

inline constexpr std::string_view role_flag = "--role";

// The descriptors that a child finds.
enum ChildFd : int {
  channel_fd = 3,
  job_fd,
  board_fd,
  cache_fd,
  lock_fd,        // the run's lock, so that it outlives the supervisor until the child is gone
  first_ring_fd,  // the ring's control block, then its slots
};

struct ChildLaunch {
  std::string role;
  unsigned number = 0;
  unsigned threads = 1;  // for BLAS and OpenMP pools, which read their size at load time
  int output = -1;       // its stdout and stderr
  int job = -1;
  int board = -1;
  int cache = -1;
  int lock = -1;
  std::vector<int> ring{};
};

struct Launched {
  pid_t pid = 0;
  std::shared_ptr<Channel> channel;
};

Launched launch_child(const ChildLaunch& launch);

// In memory, not on a command line, since it holds secrets; and not in a message, since the
// supervisor would have to wait for the child to read it.
os::Fd share_job(const Value& job);

}  // namespace stoker::link
