#include "host/plugin/guarding.hpp"

#include <execinfo.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>

#include "foundation/os/files.hpp"
#include "foundation/os/signals.hpp"
#include "guard/guard.hpp"
#include "host/plugin/interpreter.hpp"
#include "ipc/tracing.hpp"

namespace stoker::plugin {
namespace {

struct Guarded {
  ipc::Child* child = nullptr;
  ipc::ProcessStatus* status = nullptr;
  bool forked = false;
  std::atomic<DescribeNotice> describe = nullptr;

  struct Pending {
    guard::Notice notice;
    std::atomic<bool> filled;
  };
  std::array<Pending, 256> notices{};
  std::atomic<std::uint32_t> noticed = 0;
  os::FutexWord logged = 0;

} guarded;

void pass_request_on(int signal, siginfo_t* /*info*/, void* /*context*/) {
  // The rank shouldn't take another step while the supervisor wakes.
  if (ipc::Board& board = guarded.child->board(); board.stops_on(signal)) {
    board.note_signal(signal);
    board.request_stop(signal);
  }
  ::kill(guarded.child->supervisor(), signal);
}

bool answer_trace(const ucontext_t& context) {
  return ipc::answer_trace(*guarded.status, guard::instruction_of(context));
}

void hold_for_examination(const siginfo_t& info, const ucontext_t& context) {
  ipc::ProcessStatus& status = *guarded.status;
  ipc::note_crash(status, info.si_signo, guard::instruction_of(context));
  // SIGSTOP also stops the other threads, which must not go on to save corrupted state.
  if (::getppid() == guarded.child->supervisor()) {
    ::raise(SIGSTOP);
  }
  if (!status.crash_examined) {
    ::backtrace_symbols_fd(reinterpret_cast<void* const*>(status.crash.addresses.data()),
                           static_cast<int>(status.crash.depth), STDERR_FILENO);
  }
}

void post_notice(const guard::Notice& notice) {
  const std::uint32_t number = guarded.noticed++;
  if (number >= guarded.notices.size()) {
    return;
  }
  guarded.notices[number].notice = notice;
  guarded.notices[number].filled = true;
  guarded.child->board().announce();
  // Wait until the notice is logged, since a library whose fork is denied may exit next.
  constexpr timespec moment{0, 50'000'000};
  for (int waits = 0; waits < 20 && guarded.status->relay_thread != os::thread_id(); ++waits) {
    if (const std::uint32_t logged = guarded.logged; logged <= number) {
      os::futex_wait(guarded.logged, logged, &moment);
    }
  }
}

std::uint64_t main_progress() { return guarded.status->main.progress(); }

void leave_the_run() {
  guarded.forked = true;
  os::disown_all_fds();
}

// Debian's and conda's interpreters are linked statically, so the caller may be the executable.
std::string caller_of(const guard::Notice& notice) {
  const std::string stem = os::Path(notice.library).stem();
  const bool is_interpreter = stem == guard::program_itself || stem == "python" ||
                              stem == "python3" || stem.starts_with("libpython3.");
  return interpreter() != nullptr && is_interpreter ? python_code : notice.library;
}

Value notice_record(const guard::Notice& notice) {
  using Kind = guard::Notice::Kind;
  const std::string signal = os::signal_name(notice.signal);
  if (notice.kind == Kind::forked && interpreter() != nullptr) {
    return ipc::log_record(
        "warning",
        R"(Python code called fork, whose child can deadlock in a process that has threads; use multiprocessing's "spawn" method, or set runtime.fork = "allow")");
  }
  if (notice.kind == Kind::fork_denied || notice.kind == Kind::forked) {
    const char* outcome =
        notice.kind == Kind::forked
            ? R"(which can deadlock a process that has threads; start programs with the host's `spawn`)"
            : R"(which was denied; start programs with the host's `spawn`, or set runtime.fork = "warn")";
    return ipc::log_record("warning",
                           fmt::format("{} called fork, {}", caller_of(notice), outcome));
  }
  if (notice.kind == Kind::ignores) {
    return ipc::log_record("info", fmt::format("{} now ignores {}; Stoker still acts on it",
                                               caller_of(notice), signal));
  }
  const bool is_request = std::ranges::count(os::request_signals(), notice.signal) > 0;
  return ipc::log_record(
      "info",
      fmt::format("{} installed a handler for {}, which will run {}", caller_of(notice), signal,
                  is_request ? "after the run has acted on that signal" : "before Stoker's own"));
}

}  // namespace

void arm_guard(ipc::Child& child) {
  guarded.child = &child;
  guarded.status = &child.status();
  ipc::load_unwinder();
  guard::arm({pass_request_on, answer_trace, hold_for_examination, post_notice, main_progress,
              leave_the_run},
             os::request_signals(), os::trace_signal());
  guarded.status->answers_traces = true;
  if (const stoker_interpreter* python = interpreter()) {
    guarded.status->python.thread = python->stacks_thread;
    guarded.status->python.fd = python->stacks_fd;
    guarded.status->python.signal = python->stacks_signal;
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

void set_fork_policy(const std::string& word) {
  if (word == "allow" || word == "warn" || (word == "auto" && interpreter() != nullptr)) {
    guard::set_fork_policy(word == "allow" ? guard::ForkPolicy::allow : guard::ForkPolicy::warn);
  } else {
    guard::set_fork_policy(guard::ForkPolicy::deny);
  }
}

void log_guard_notices() {
  while (guarded.logged < guarded.notices.size() && guarded.notices[guarded.logged].filled) {
    const guard::Notice& notice = guarded.notices[guarded.logged].notice;
    const DescribeNotice describe = guarded.describe;
    Value record =
        describe != nullptr ? describe(notice, caller_of(notice)) : notice_record(notice);
    if (describe == nullptr) {
      record.set("once", true);
    }
    guarded.child->record(record);
    guarded.child->channel().flush();
    ++guarded.logged;
    os::futex_wake(guarded.logged, guarded.notices.size());
  }
}

void describe_guard_notices_with(DescribeNotice describe) { guarded.describe = describe; }

bool is_forked_child() { return guarded.forked; }

}  // namespace stoker::plugin
