#include "ipc/launch.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <numeric>

#include "foundation/base/json.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/memory.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::ipc {

namespace {

void start_in_python(os::Launch& process, const ChildLaunch& launch) {
  Dl_info runtime{};
  ::dladdr(reinterpret_cast<const void*>(&std::terminate), &runtime);
  Value settings = launch.python;
  settings.set("cxx_runtime", runtime.dli_fname);
  settings.set("code_fd", int{code_fd});
  settings.set("has_terminal", launch.terminal_group.has_value());
  // The guard is preloaded by name, since LD_PRELOAD can't hold a path with a space.
  const std::vector<std::pair<std::string, std::string>> prefixes{
      {"LD_PRELOAD", "libstoker_guard.so"}, {"LD_LIBRARY_PATH", os::installed_path("")}};
  for (const auto& [name, prefix] : prefixes) {
    const char* before = std::getenv(name.c_str());
    process.environment.emplace_back(
        name, before != nullptr && *before != '\0' ? prefix + ":" + before : prefix);
  }
  // Every loader builds its own dataset, and all must find a set of strings in the same order.
  if (const char* seed = std::getenv("PYTHONHASHSEED"); seed == nullptr || *seed == '\0') {
    process.environment.emplace_back("PYTHONHASHSEED", "0");
  }
  process.program = process.arguments.front() = settings["executable"].text();
  process.arguments.insert(process.arguments.begin() + 1,
                           {"-u", os::installed_path("python/start_stoker.py"), to_json(settings)});
}

}  // namespace

Value python_for(const Job& job, const std::vector<std::string>& plugins) {
  const bool is_needed = std::ranges::any_of(
      plugins, [&](const std::string& name) { return job.in_python.has(name); });
  return is_needed ? job.config["python"] : Value();
}

os::Launch process_for(const ChildLaunch& launch, int channel) {
  os::Launch process{.program = os::own_program,
                     .arguments = {"stoker", std::string(role_flag), launch.role,
                                   std::to_string(launch.number), std::to_string(::getpid())},
                     .environment = launch.environment,
                     .fds = {-1, launch.output, launch.output, channel, launch.job, launch.board,
                             launch.cache, launch.banned_samples, launch.lock,
                             KeptCode::of_this_process().fd().get(), launch.snapshots},
                     .blocked_signals = os::request_signals(),
                     .process_group = launch.terminal_group.value_or(0)};
  if (launch.terminal_group) {
    std::iota(process.fds.begin(), process.fds.begin() + channel_fd, STDIN_FILENO);
  }
  if (!launch.python.is_null()) {
    start_in_python(process, launch);
  } else if (!launch.wrapper.empty()) {
    process.arguments.front() = std::filesystem::read_symlink(os::own_program);
  }
  if (!launch.wrapper.empty()) {
    process.program = launch.wrapper.front();
    process.arguments.insert(process.arguments.begin(), launch.wrapper.begin(),
                             launch.wrapper.end());
    process.blocked_signals.clear();
  }
  process.fds.insert(process.fds.end(), launch.ring.begin(), launch.ring.end());
  for (const char* pool : thread_pool_variables) {
    process.environment.emplace_back(pool, std::to_string(launch.threads));
  }
  // This keeps a Stoker command that a plugin starts from joining the run through its RANK.
  process.environment.emplace_back("STOKER_NODES", "1");
  return process;
}

Launched launch_child(const ChildLaunch& launch, const Spawn& spawn) {
  os::FdPair sockets = os::make_socket_pair();
  return {spawn(process_for(launch, sockets.far.get())),
          std::make_shared<Channel>(std::move(sockets.near))};
}

os::Fd share_bytes(std::string_view bytes) {
  os::Fd memory = os::make_shared_memory("stoker-job");
  if (!os::write_fully(memory.get(), bytes)) {
    throw os::system_failure("pass the config to the run's processes", errno);
  }
  return memory;
}

std::string shared_bytes(const os::Fd& memory) {
  const os::Mapping mapping(memory, 0, os::shared_memory_size(memory), os::Access::read, "the job");
  return std::string(mapping.bytes());
}

}  // namespace stoker::ipc
