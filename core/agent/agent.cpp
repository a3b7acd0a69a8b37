#include "agent/agent.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "foundation/os/signals.hpp"
#include "guard/registry.hpp"
#include "ipc/tracing.hpp"

namespace stoker::agent {
namespace {

// Programs that close or reuse descriptors mostly touch the low numbers.
int moved_up(int fd, int replaced) {
  constexpr int high = 200;
  const int moved =
      replaced > 0 ? ::dup3(fd, replaced, O_CLOEXEC) : ::fcntl(fd, F_DUPFD_CLOEXEC, high);
  return moved >= 0 && ::close(fd) == 0 ? moved : fd;
}

int open_supervisors_fd(int number, int flags) {
  std::array<char, 64> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/fd/%d", state.supervisor, number);
  return ::open(path.data(), flags | O_CLOEXEC);
}

void send_notice(const guard::Notice& notice) {
  if (notice.library == state.program && notice.kind != guard::Notice::Kind::fork_denied) {
    return;
  }
  std::array<char, 512> name{};
  for (std::size_t at = 0; at + 1 < name.size() && notice.library[at] != '\0'; ++at) {
    const char letter = notice.library[at];
    name[at] = letter < ' ' || letter == '"' || letter == '\\' ? '?' : letter;
  }
  constexpr std::array kinds{"handles", "ignores", "forked", "fork_denied"};
  std::array<char, 640> line{};
  const int length =
      std::snprintf(line.data(), line.size(), "\n[\"notice\",\"%s\",%d,\"%s\"]\n",
                    kinds[static_cast<std::size_t>(notice.kind)], notice.signal, name.data());
  [[maybe_unused]] const ssize_t written =
      ::write(state.messages_fd, line.data(), static_cast<std::size_t>(length));
}

// The keeper ends all that is left, unless it was killed too. Then a copy of this process ends our
// group, once the helpers that remove shared memory have had a moment.
[[noreturn]] void die_with_supervisor() {
  if (::getpgrp() == state.pid && ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
    constexpr int most_fds = 65536;
    for (int fd = 0; fd < most_fds; ++fd) {
      ::close(fd);
    }
    ::sleep(1);
    ::kill(0, SIGKILL);
  }
  ::kill(::getpid(), SIGKILL);
  ::_Exit(1);
}

bool on_trace(const ucontext_t& context) {
  // This signal also tells a root of the supervisor's death.
  if (state.is_root && ::getppid() != state.supervisor) {
    die_with_supervisor();
  }
  return ipc::answer_trace(*state.status, guard::instruction_of(context));
}

void on_crash(const siginfo_t& info, const ucontext_t& context) {
  ipc::note_crash(*state.status, info.si_signo, guard::instruction_of(context));
  // SIGSTOP also stops the other threads, which must not go on to save corrupted state.
  if (::kill(state.supervisor, SIGCHLD) == 0) {
    ::raise(SIGSTOP);
  }
}

// A fault that repeats may be a runtime's ordinary work, as at Java's safepoints.
std::uint64_t endless_progress() {
  static constinit std::atomic<std::uint64_t> count = 0;
  return ++count;
}

// A process keeps its place on the board when it executes another program.
ipc::ProcessStatus* find_status(std::size_t root, bool may_take_new, bool& is_command) {
  auto& owners = state.board->script.owners;
  const pid_t pid = ::getpid();
  const auto take = [&](std::atomic<pid_t>& owner) {
    pid_t nobody = 0;
    return owner.compare_exchange_strong(nobody, pid);
  };
  is_command = ::getppid() == state.supervisor && take(owners[root]);
  auto* const first_free = owners.begin() + state.board->script.roots;
  auto* owner = std::find(owners.begin(), owners.end(), pid);
  if (owner == owners.end() && may_take_new) {
    owner = std::find_if(first_free, owners.end(), take);
  }
  state.is_root = owner < first_free;
  return owner == owners.end()
             ? nullptr
             : reinterpret_cast<ipc::ProcessStatus*>(state.board + 1) + (owner - owners.begin());
}

bool map_board(int number) {
  constexpr std::size_t bytes =
      sizeof(ipc::Board) + ipc::ScriptBoard::most_processes * sizeof(ipc::ProcessStatus);
  const int fd = open_supervisors_fd(number, O_RDWR);
  if (fd < 0) {
    return false;
  }
  // The supervisor's pid and descriptor may have been reused since the variable was set.
  const bool is_board = ::lseek(fd, 0, SEEK_END) == bytes && ::fcntl(fd, F_GET_SEALS) > 0;
  void* address =
      is_board ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
  ::close(fd);
  state.board = address != MAP_FAILED ? static_cast<ipc::Board*>(address) : nullptr;
  return state.board != nullptr;
}

// The program and its libraries may have set their actions before the guard could see that.
void adopt_action_of(int signal) {
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  const bool handles = guard::is_function(action);
  const char* library =
      handles ? guard::library_at(reinterpret_cast<const void*>(action.sa_handler)) : state.program;
  if (action.sa_handler != guard::latest_handler(signal).action.sa_handler) {
    guard::set_disposition(library, signal, action);
    send_notice({guard::Notice::Kind::handles, signal, library});
  }
}

void arm() {
  const ipc::ScriptBoard& settings = state.board->script;
  if (state.messages_fd < 0) {
    state.messages_fd = moved_up(open_supervisors_fd(settings.messages_fd, O_WRONLY | O_APPEND), 0);
    const void* interpreter = ::dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    ::dlerror();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* entry = reinterpret_cast<const void*>(::getauxval(AT_ENTRY));
    state.program = guard::library_at(interpreter != nullptr ? interpreter : entry);
    ipc::load_unwinder();
    ::on_exit(
        [](int code, void*) {
          note_exit(code, 0);
          call_deferred_handlers();
        },
        nullptr);
  }
  std::ranges::for_each(os::all_request_signals, adopt_action_of);
  std::ranges::for_each(guard::crash_signals, adopt_action_of);
  guard::arm({on_request, on_trace, on_crash, send_notice, endless_progress, [] {}, on_change},
             os::all_request_signals, os::trace_signal());
  std::ranges::for_each(os::all_request_signals, on_change);
  using enum guard::ForkPolicy;
  guard::set_fork_policy(settings.denies_fork ? deny : settings.allows_fork ? allow : warn);
  state.status->answers_traces = true;
  if (state.is_root) {
    ::prctl(PR_SET_PDEATHSIG, os::trace_signal());
  }
}

// Returns false if the process has no place on the board.
bool join(bool may_take_new) {
  const char* variable = std::getenv(ipc::ScriptBoard::variable);
  if (variable == nullptr) {
    return false;
  }
  char* rest = nullptr;
  state.supervisor = static_cast<pid_t>(std::strtol(variable, &rest, 10));
  const auto board_fd = static_cast<int>(std::strtol(rest, &rest, 10));
  const std::size_t root = std::strtoul(rest, &rest, 10) % ipc::ScriptBoard::most_processes;
  // Yama lets only ancestors trace a process, and the examiner is the supervisor's child.
  ::prctl(PR_SET_PTRACER, state.supervisor);
  if (state.board == nullptr && !map_board(board_fd)) {
    return false;
  }
  if (state.board->script.is_debugged) {
    ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  }
  bool is_command = false;
  state.status = find_status(root, may_take_new, is_command);
  if (state.status == nullptr) {
    return false;
  }
  // The process may have been another program until now.
  state.status->script = {};
  state.status->script.is_command = is_command ? 1 : 0;
  state.status->script.step = state.board->step;
  state.status->python.signal = 0;
  state.pid = ::getpid();
  state.has_delivered_stop = false;
  arm();
  return true;
}

__attribute__((constructor)) void on_load() { join(false); }

}  // namespace

void note_exit(int code, int signal) {
  if (state.pid == ::getpid()) {
    state.status->exit_code = code & 0xff;
    state.status->exit_signal = signal;
    state.status->has_exited = true;
    while (std::atomic_ref(state.status->script.holds_exit) != 0 &&
           ::kill(state.supervisor, 0) == 0) {
      ::poll(nullptr, 0, 5);
    }
  }
}

}  // namespace stoker::agent

stoker_script_status* stoker_join_script(int32_t stacks_signal) {
  using namespace stoker;
  using agent::state;
  state.is_python = true;
  if (state.pid != ::getpid() && !agent::join(true)) {
    return nullptr;
  }
  // A forked child gets a file of its own, under the number that faulthandler knows.
  static int stacks_fd = 0;
  stacks_fd = agent::moved_up(::memfd_create("stoker-stacks", MFD_CLOEXEC), stacks_fd);
  ::fcntl(stacks_fd, F_SETFL, O_APPEND);
  stoker_script_status& script = state.status->script;
  script.size = sizeof(script);
  script.messages_fd = state.messages_fd;
  script.stacks_fd = stacks_fd;
  script.own_handlers = 0;
  state.status->python.fd = stacks_fd;
  state.status->python.signal = stacks_signal;
  return &script;
}

void stoker_end_if_orphaned() {
  if (::kill(stoker::agent::state.supervisor, 0) != 0 && errno == ESRCH) {
    stoker::agent::die_with_supervisor();
  }
}

// multiprocessing's children leave this way. A process that has not noted its exit was killed.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) void _exit(int code) {
  stoker::agent::note_exit(code, 0);
  ::_Exit(code);
}
