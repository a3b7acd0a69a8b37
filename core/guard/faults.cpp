// Offers a fault to the libraries' own handlers, and tells a recovery from a crash. A handler that
// can't recover shows that in the usual way: it restores the default action, or raises the signal.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "guard/registry.hpp"
#include "guard/state.hpp"

namespace stoker::guard {
namespace {

// A handler that returns without fixing the cause would get the same fault for ever.
constexpr unsigned most_repeats = 1000;

struct ThreadFaults {
  mcontext_t registers;  // at the last fault
  std::uint64_t progress;
  unsigned repeats;
  bool all_declined;
  // These are set while a library's handler runs, and stay set if the handler calls longjmp.
  const void* frame;
  int signal;
  bool raised_again;
};

__attribute__((tls_model("initial-exec"))) thread_local ThreadFaults faults;

[[noreturn]] void crash(int signal, const siginfo_t& info, const ucontext_t& context) {
  if (is_armed_here()) {
    state.core.on_crash(info, context);
  }
  state.armed_pid = 0;  // otherwise reclaim_signals() could reinstall the guard's handler
  take_default_action(signal);
  ::_exit(128 + signal);
}

void count_repeats(const ucontext_t& context) {
  const bool same = std::memcmp(&faults.registers, &context.uc_mcontext, sizeof(mcontext_t)) == 0;
  const std::uint64_t progress = state.core.progress();
  const bool is_stuck = std::exchange(faults.progress, progress) == progress && same;
  faults.repeats = is_stuck ? faults.repeats + 1 : 0;
  faults.all_declined = same && faults.all_declined;
  faults.registers = context.uc_mcontext;
}

// The library whose code faulted goes first. Each time a fault repeats, the next library does.
void put_in_turn(std::span<Handler> handlers, const ucontext_t& context) {
  if (handlers.size() < 2) {
    return;
  }
  const char* faulted = library_at(instruction_of(context));
  const auto own = std::find_if(handlers.begin(), handlers.end(),
                                [&](const Handler& each) { return each.library == faulted; });
  if (own != handlers.end()) {
    std::rotate(handlers.begin(), own, own + 1);
  }
  std::rotate(handlers.data(), &handlers[faults.repeats % handlers.size()],
              handlers.data() + handlers.size());
}

bool recovers(const Handler& handler, int signal, siginfo_t* info, void* context) {
  faults.frame = __builtin_frame_address(0);
  faults.signal = signal;
  faults.raised_again = false;
  invoke(handler, signal, info, context);
  faults.signal = 0;
  // abort() goes on to kill the process when its handler returns.
  return signal != SIGABRT && !faults.raised_again &&
         is_function(disposition(handler.library, signal));
}

// Calls the libraries' handlers in turn. Returns true if the program may continue.
bool offer(int signal, siginfo_t* info, ucontext_t& context) {
  std::array<Handler, most_libraries> all{};
  const std::span handlers(all.data(), handlers_of(signal, all));
  put_in_turn(handlers, context);
  for (const Handler& handler : handlers) {
    if (recovers(handler, signal, info, &context)) {
      return true;
    }
    if (&handler != &handlers.back()) {
      set_disposition(handler.library, signal, handler.action);  // it only passed the fault on
    }
  }
  // The last handler may have fixed the cause before uninstalling itself. Retrying will tell.
  faults.all_declined = true;
  return !handlers.empty() && info->si_code > 0 && signal != SIGTRAP && signal != SIGSYS;
}

}  // namespace

void on_fault(int signal, siginfo_t* info, void* context) {
  const bool from_instruction = info->si_code > 0;
  if (faults.signal == signal && !from_instruction && __builtin_frame_address(0) < faults.frame) {
    faults.raised_again = true;
    return;
  }
  const int saved = errno;
  auto& interrupted = *static_cast<ucontext_t*>(context);
  if (!is_armed_here()) {
    crash(signal, *info, interrupted);
  }
  count_repeats(interrupted);
  const bool hopeless = from_instruction && (faults.all_declined || faults.repeats >= most_repeats);
  if (hopeless || !offer(signal, info, interrupted)) {
    crash(signal, *info, interrupted);
  }
  errno = saved;
}

}  // namespace stoker::guard
