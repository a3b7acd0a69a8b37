#include "supervisor/examiner/threads.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::examiner {
namespace {

constexpr double answer_seconds = 1;

Thread read_thread(const os::Path& folder, pid_t id) {
  const std::string status = os::try_read_file(folder / "status").value_or("");
  // The line reads like "S (sleeping)".
  std::string_view state = text_after(status, "State:");
  const bool can_run = state.starts_with('R') || state.starts_with('S');
  const bool is_running = state.starts_with('R');
  const bool in_kernel = state.starts_with('D');
  state = state.size() > 4 ? state.substr(3, state.size() - 4) : "gone";

  const std::string_view mask = text_after(status, "SigBlk:");
  std::uint64_t blocked = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), blocked, 16);
  Thread thread{id, std::string(text_after(status, "Name:")), std::string(state), can_run,
                ((blocked >> static_cast<unsigned>(os::trace_signal() - 1)) & 1U) != 0};
  const std::string place = os::try_read_file(folder / "wchan").value_or("0");
  if (in_kernel && place != "0") {
    thread.state += " in the kernel's " + place;
  }
  thread.ignores_signals = is_running || place.find("futex") != std::string::npos ||
                           place.find("pipe_") != std::string::npos || place == "do_wait";
  return thread;
}

// Being stopped makes a few calls fail with EINTR, such as epoll_wait and a read from a socket that
// has a time-out. This has the kernel make the call again instead.
void undo_interruption([[maybe_unused]] pid_t thread) {
#if defined(__x86_64__)
  constexpr long long restart_unless_handled = -514;  // ERESTARTNOHAND, which no header exports
  user_regs_struct registers{};
  if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) {
    return;
  }
  const auto call = static_cast<long long>(registers.orig_rax);
  if (call >= 0 && call != SYS_close && static_cast<long long>(registers.rax) == -EINTR) {
    registers.rax = static_cast<unsigned long long>(restart_unless_handled);
    ::ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
  }
#endif
}

}  // namespace

std::vector<Thread> threads_of(pid_t pid) {
  const os::Path tasks = fmt::format("/proc/{}/task", pid);
  std::vector<Thread> threads;
  for (const std::string& name : os::names_in(tasks)) {
    threads.push_back(read_thread(tasks / name, static_cast<pid_t>(parse_count(name).value_or(0))));
  }
  std::ranges::sort(threads, {},
                    [&](const Thread& thread) { return std::pair(thread.id != pid, thread.id); });
  return threads;
}

bool seize(pid_t thread) {
  // Unlike PTRACE_ATTACH, this sends no SIGSTOP that our death could leave behind.
  return ::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0;
}

bool while_paused(pid_t thread, const std::function<void()>& look) {
  ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  int status = 0;
  const double deadline = os::steady_seconds() + answer_seconds;
  while (::waitpid(thread, &status, WNOHANG | __WALL) == 0) {
    if (os::steady_seconds() > deadline) {
      return false;  // our exit detaches it
    }
    os::sleep_seconds(0.0001);
  }
  if (WIFSTOPPED(status)) {
    undo_interruption(thread);
    look();
    // The thread may have stopped for a signal instead, and must still receive that signal.
    const long signal = static_cast<unsigned>(status) >> 16U == 0 ? WSTOPSIG(status) : 0;
    ::ptrace(PTRACE_DETACH, thread, nullptr, signal);
  }
  return true;
}

bool trace_from_outside(Thread& thread, const Symbols& symbols) {
  if (!seize(thread.id)) {
    return false;
  }
  if (!while_paused(thread.id, [&] { thread.addresses = symbols.unwind(thread.id); })) {
    thread.note = "no stack: it is stuck in the kernel";
  }
  return true;
}

void trace_from_inside(pid_t pid, Thread& thread, ipc::Trace& trace, bool will_fail) {
  if (thread.can_run && !thread.ignores_signals && !will_fail) {
    thread.note = "no stack: ptrace is not allowed, and a signal could make its system call fail";
    return;
  }
  if (!thread.can_run || thread.blocks_trace_signal) {
    thread.note = fmt::format("no stack: ptrace is not allowed, and it {}",
                              thread.can_run ? "blocks signals" : "cannot answer a signal");
    return;
  }
  trace.thread = 0;
  trace.depth = 0;
  trace.thread = thread.id;
  os::signal_thread(pid, thread.id, os::trace_signal());
  constexpr timespec moment{0, 20'000'000};
  for (const double deadline = os::steady_seconds() + answer_seconds;
       trace.depth == 0 && os::steady_seconds() < deadline;) {
    os::futex_wait(trace.depth, 0, &moment);
  }
  copy_trace(trace, thread);
  if (thread.addresses.empty()) {
    thread.note = "no stack: ptrace is not allowed, and it did not answer a signal";
  }
}

void copy_trace(const ipc::Trace& trace, Thread& thread) {
  const std::size_t depth = std::min<std::size_t>(trace.depth, trace.addresses.size());
  for (std::size_t frame = 0; frame < depth; ++frame) {
    thread.addresses.push_back(trace.addresses[frame] - (frame > 0 ? 1 : 0));
  }
}

}  // namespace stoker::examiner
