#include "plugin/guarding.hpp"

#include <execinfo.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>

#include "guard/guard.hpp"
#include "os/files.hpp"
#include "os/signals.hpp"
#include "plugin/audit.hpp"
#include "plugin/interpreter.hpp"

namespace stoker::plugin {
namespace {

struct Guarded {
  link::Child* child = nullptr;
  link::Seat* seat = nullptr;
  bool forked = false;

  struct Pending {
    guard::Notice notice;
    const std::string* audited_table;
    std::atomic<bool> filled;
  };
  std::array<Pending, 256> notices{};
  std::atomic<std::uint32_t> noticed = 0;
  os::FutexWord logged = 0;

} guarded;

void pass_request_on(int signal) {
  // The rank shouldn't take another step while the supervisor wakes.
  if (link::Board& board = guarded.child->board(); board.stops_on(signal)) {
    board.hear(signal);
    board.request_stop(signal);
  }
  ::kill(guarded.child->supervisor(), signal);
}

void take_trace(link::Trace& trace, const ucontext_t& context) {
  const auto instruction = reinterpret_cast<std::uintptr_t>(guard::instruction_of(context));
  std::array<void*, std::tuple_size_v<decltype(trace.addresses)>> frames{};
  void** const end = frames.data() + ::backtrace(frames.data(), static_cast<int>(frames.size()));
  // Those before it are the handler's own.
  void** const first = std::find(frames.data(), end, guard::instruction_of(context));
  trace.addresses[0] = instruction;
  std::transform(first, end, trace.addresses.begin(),
                 [](void* frame) { return reinterpret_cast<std::uintptr_t>(frame); });
  trace.depth = static_cast<std::uint32_t>(std::max<std::ptrdiff_t>(end - first, 1));
}

bool answer_trace(const ucontext_t& context) {
  link::Trace& asked = guarded.seat->asked;
  if (asked.thread != ::gettid() || asked.depth != 0) {
    return false;
  }
  take_trace(asked, context);
  os::futex_wake(asked.depth, 1);
  return true;
}

void hold_for_examination(const siginfo_t& info, const ucontext_t& context) {
  link::Seat& seat = *guarded.seat;
  pid_t first = 0;
  if (seat.crash.thread.compare_exchange_strong(first, ::gettid())) {
    seat.crash_signal = info.si_signo;
    take_trace(seat.crash, context);
    if (seat.python.signal != 0 && ::ftruncate(seat.python.fd, 0) == 0) {
      ::raise(seat.python.signal);
    }
  } else if (first != ::gettid()) {
    ::sleep(60);  // the thread that crashed first ends the process
  }
  // Stopping holds the other threads too, which must not go on to save what may be spoilt.
  if (::getppid() == guarded.child->supervisor()) {
    ::raise(SIGSTOP);
  }
  if (!seat.crash_examined) {
    ::backtrace_symbols_fd(reinterpret_cast<void* const*>(seat.crash.addresses.data()),
                           static_cast<int>(seat.crash.depth), STDERR_FILENO);
  }
}

void post_notice(const guard::Notice& notice) {
  const std::uint32_t number = guarded.noticed++;
  if (number >= guarded.notices.size()) {
    return;
  }
  guarded.notices[number].notice = notice;
  guarded.notices[number].audited_table = last_audited();
  guarded.notices[number].filled = true;
  guarded.child->board().announce();
  // A library whose fork is denied may well end the process next.
  constexpr timespec moment{0, 50'000'000};
  for (int waits = 0; waits < 20 && guarded.seat->relay_thread != ::gettid(); ++waits) {
    if (const std::uint32_t logged = guarded.logged; logged <= number) {
      os::futex_wait(guarded.logged, logged, &moment);
    }
  }
}

std::uint64_t main_progress() { return guarded.seat->main.progress(); }

void leave_the_run() {
  guarded.forked = true;
  os::disown_all_fds();
}

// Debian's and conda's interpreters hold in the executable what others have in a library.
std::string doer_of(const guard::Notice& notice) {
  const std::string stem = os::Path(notice.library).stem();
  const bool is_interpreter = stem == guard::program_itself || stem == "python" ||
                              stem == "python3" || stem.starts_with("libpython3.");
  return interpreter() != nullptr && is_interpreter ? python_code : notice.library;
}

Value notice_record(const guard::Notice& notice) {
  using Kind = guard::Notice::Kind;
  const std::string signal = os::signal_name(notice.signal);
  if (notice.kind == Kind::forked && interpreter() != nullptr) {
    return link::log_record(
        "warning",
        R"(Python code called fork, whose child can deadlock in a process that has threads; use multiprocessing's "spawn" method, or set runtime.fork = "allow")");
  }
  if (notice.kind == Kind::fork_denied || notice.kind == Kind::forked) {
    const char* outcome =
        notice.kind == Kind::forked
            ? R"(which can deadlock a process that has threads; start programs with the host's `spawn`)"
            : R"(which was denied; start programs with the host's `spawn`, or set runtime.fork = "warn")";
    return link::log_record("warning", fmt::format("{} called fork, {}", doer_of(notice), outcome));
  }
  if (notice.kind == Kind::ignores) {
    return link::log_record(
        "info", fmt::format("{} ignores {}, but the run does not", doer_of(notice), signal));
  }
  const bool is_request = std::ranges::count(os::request_signals(), notice.signal) > 0;
  return link::log_record(
      "info",
      fmt::format("{} installed a handler for {}, which will run {}", doer_of(notice), signal,
                  is_request ? "after the run has acted on that signal" : "before Stoker's own"));
}

Value notice_finding(const guard::Notice& notice, const std::string& table) {
  using Kind = guard::Notice::Kind;
  const bool forks = notice.kind == Kind::forked || notice.kind == Kind::fork_denied;
  const std::string deed =
      forks ? "called fork"
            : (notice.kind == Kind::ignores ? "ignores " : "installed a handler for ") +
                  os::signal_name(notice.signal);
  Value record = finding(table, forks ? "forks" : "signals", Verdict::failed, deed);
  record.set("library", doer_of(notice));
  return record;
}

}  // namespace

void arm_guard(link::Child& child) {
  guarded.child = &child;
  guarded.seat = &child.seat();
  // Its first call loads the unwinder, which a signal handler could not.
  void* unused = nullptr;
  ::backtrace(&unused, 1);
  guard::arm({pass_request_on, answer_trace, hold_for_examination, post_notice, main_progress,
              leave_the_run},
             os::request_signals(), os::trace_signal());
  guarded.seat->answers_traces = true;
  if (const stoker_interpreter* python = interpreter()) {
    guarded.seat->python.thread = python->stacks_thread;
    guarded.seat->python.fd = python->stacks_fd;
    guarded.seat->python.signal = python->stacks_signal;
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
    const Guarded::Pending& pending = guarded.notices[guarded.logged];
    Value record = notice_record(pending.notice);
    record.set("once", true);
    report(*guarded.child, pending.audited_table != nullptr
                               ? notice_finding(pending.notice, *pending.audited_table)
                               : record);
    ++guarded.logged;
    os::futex_wake(guarded.logged, guarded.notices.size());
  }
}

bool is_forked_child() { return guarded.forked; }

}  // namespace stoker::plugin
