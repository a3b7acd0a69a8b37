#include "link/launch.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <numeric>

#include "base/json.hpp"
#include "os/memory.hpp"
#include "os/signals.hpp"
#include "os/spawn.hpp"

namespace stoker::link {

Launched launch_child(const ChildLaunch& launch) {
  os::FdPair sockets = os::make_socket_pair();
  os::Launch process{.program = os::own_program,
                     .arguments = {"stoker", std::string(role_flag), launch.role,
                                   std::to_string(launch.number), std::to_string(::getpid())},
                     .environment = launch.environment,
                     .fds = {-1, launch.output, launch.output, sockets.far.get(), launch.job,
                             launch.board, launch.cache, launch.verdicts, launch.lock},
                     .blocked_signals = os::request_signals(),
                     .process_group = launch.terminal_group.value_or(0)};
  if (launch.terminal_group) {
    std::iota(process.fds.begin(), process.fds.begin() + channel_fd, STDIN_FILENO);
  }
  if (!launch.wrapper.empty()) {
    process.program = launch.wrapper.front();
    process.arguments.front() = std::filesystem::read_symlink(os::own_program);
    process.arguments.insert(process.arguments.begin(), launch.wrapper.begin(),
                             launch.wrapper.end());
    process.blocked_signals.clear();
  }
  process.fds.insert(process.fds.end(), launch.ring.begin(), launch.ring.end());
  for (const char* pool :
       {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"}) {
    process.environment.emplace_back(pool, std::to_string(launch.threads));
  }
  return {os::spawn(process), std::make_shared<Channel>(std::move(sockets.near))};
}

os::Fd share_job(const Value& job) {
  os::Fd memory = os::make_shared_memory("stoker-job");
  if (!os::write_fully(memory.get(), pack(job))) {
    throw os::system_failure("pass the config to the run's processes", errno);
  }
  return memory;
}

Value read_job(const os::Fd& memory) {
  const os::Mapping mapping(memory, 0, os::shared_memory_size(memory), os::Access::read, "the job");
  return unpack(mapping.bytes()).value();
}

}  // namespace stoker::link
