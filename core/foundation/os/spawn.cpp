#include "foundation/os/spawn.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "foundation/os/clock.hpp"
#include "foundation/os/fd.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::os {

// This is null before glibc 2.29.
[[gnu::weak]] int add_chdir(posix_spawn_file_actions_t* actions,
                            const char* directory) __asm__("posix_spawn_file_actions_addchdir_np");

namespace {

std::vector<std::string> child_environment(const Launch& launch) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : launch.environment) {
    const std::string prefix = name + "=";
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(prefix); });
    entries.push_back(prefix + value);
  }
  return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an errno. A source descriptor that is also a target is first duplicated into `spares`.
// That includes its own target, since before glibc 2.29 it would then stay close-on-exec.
int arrange_fds(posix_spawn_file_actions_t& actions, const std::vector<int>& fds,
                std::vector<Fd>& spares) {
  const int count = static_cast<int>(fds.size());
  for (int target = 0; target < count; ++target) {
    int source = fds[static_cast<std::size_t>(target)];
    if (source >= 0 && source <= target) {
      source = spares.emplace_back(::fcntl(source, F_DUPFD_CLOEXEC, count)).get();
      if (source < 0) {
        return EMFILE;
      }
    }
    const int code =
        source < 0 ? ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0)
                   : ::posix_spawn_file_actions_adddup2(&actions, source, target);
    if (code != 0) {
      return code;
    }
  }
  return 0;
}

void set_signals_and_group(posix_spawnattr_t& attributes, const Launch& launch) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : launch.blocked_signals) {
    ::sigaddset(&signals, number);
  }
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  // SIGHUP keeps its disposition, so that nohup applies to every process.
  ::sigfillset(&signals);
  ::sigdelset(&signals, SIGHUP);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setpgroup(&attributes, launch.process_group.value_or(0));
  const int group = launch.process_group ? POSIX_SPAWN_SETPGROUP : 0;
  ::posix_spawnattr_setflags(
      &attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));
}

}  // namespace

pid_t spawn(Launch launch) {
  if (std::error_code ignored; std::filesystem::equivalent(launch.directory, ".", ignored)) {
    launch.directory.clear();
  }
  if (add_chdir == nullptr && !launch.directory.empty()) {
    launch.arguments.front() = std::exchange(launch.program, "/bin/sh");
    launch.arguments.insert(launch.arguments.begin(), {"sh", "-c", R"(cd "$0" && exec "$@")",
                                                       std::exchange(launch.directory, "")});
  }
  const std::vector<std::string> environment = child_environment(launch);
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t actions;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawn_file_actions_init(&actions);
  set_signals_and_group(attributes, launch);
  std::vector<Fd> spares;
  pid_t pid = 0;
  int code = arrange_fds(actions, launch.fds, spares);
  if (code == 0 && !launch.directory.empty()) {
    code = add_chdir(&actions, launch.directory.c_str());
  }
  if (code == 0) {
    code = ::posix_spawnp(&pid, launch.program.c_str(), &actions, &attributes,
                          null_terminated(launch.arguments).data(),
                          null_terminated(environment).data());
  }
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (code != 0) {
    throw system_failure("start " + launch.arguments.front(), code);
  }
  return pid;
}

std::optional<std::string> output_of(const std::vector<std::string>& command,
                                     double timeout_seconds, int errors_fd,
                                     const std::function<void()>& check_signals) {
  FdPair pipe = make_pipe();
  pid_t pid = 0;
  try {
    pid = spawn({.program = command.front(),
                 .arguments = command,
                 .fds = {-1, pipe.far.get(), errors_fd},
                 .blocked_signals = check_signals ? request_signals() : std::vector<int>()});
  } catch (const Failure&) {
    return std::nullopt;
  }
  pipe.far = Fd();
  std::string output;
  for (const double deadline = steady_seconds() + timeout_seconds; steady_seconds() < deadline;) {
    if (check_signals) {
      check_signals();
    }
    // Once the pipe is closed, this poll only sleeps for a millisecond between checks for the exit.
    pollfd wanted{pipe.near.get(), POLLIN, 0};
    if (::poll(&wanted, 1, 1) > 0) {
      std::array<char, 4096> piece{};
      const ssize_t count = ::read(pipe.near.get(), piece.data(), piece.size());
      if (count > 0) {
        output.append(piece.data(), static_cast<std::size_t>(count));
        continue;
      }
      pipe.near = Fd();
    }
    int status = 0;
    if (!pipe.near && ::waitpid(pid, &status, WNOHANG) == pid) {
      const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
      if (check_signals && std::ranges::count(request_signals(), signal) > 0) {
        ::kill(::getpid(), signal);
        check_signals();
      }
      return status == 0 ? std::optional(output) : std::nullopt;
    }
  }
  ::kill(pid, SIGKILL);  // the subreaper's loop collects it
  return std::nullopt;
}

}  // namespace stoker::os
