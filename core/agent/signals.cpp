// A script's signals act as they would without Stoker, with two exceptions. A stop signal from
// outside the script goes to the supervisor, which decides who gets it and when. And when the
// supervisor sends it, the program's own handler runs, even if a library has replaced it.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "agent/agent.hpp"
#include "guard/registry.hpp"

namespace stoker::agent {
namespace {

constinit std::atomic<int> deferred_signal = 0;

bool is_from_the_script(pid_t sender) {
  const auto& owners = state.board->script.owners;
  return sender == state.pid || sender == ::getppid() ||
         (sender > 0 && (::getpgid(sender) == ::getpgrp() ||
                         std::count(owners.begin(), owners.end(), sender) > 0));
}

// A scheduler signals every process. A worker or a launcher that died of it would spoil the save.
bool passes_signals_on() {
  const stoker_script_status& script = state.status->script;
  return !state.board->script.is_debugged &&
         (state.is_root || script.role != STOKER_SCRIPT_HELPER || script.is_launcher != 0);
}

// A helper's signal may come from a scheduler, or from a `kill` that the script itself has run. The
// supervisor gets only the scheduler's.
bool does_the_run_stop() {
  constexpr int pause_ms = 10;
  for (int waited_ms = 0; waited_ms < 500 && state.board->stop_signal == 0; waited_ms += pause_ms) {
    ::poll(nullptr, 0, pause_ms);
  }
  return state.board->stop_signal != 0;
}

// The same signal may come from a scheduler, and again from the supervisor.
bool is_echo(int signal, bool is_from_supervisor) {
  struct Arrival {
    std::time_t milliseconds;
    bool is_from_supervisor;
  };
  static constinit std::array<Arrival, 2> arrivals{};
  Arrival& last = arrivals[signal == SIGUSR1 ? 0 : 1];
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const Arrival present{now.tv_sec * 1000 + now.tv_nsec / 1'000'000, is_from_supervisor};
  const bool echoes = present.milliseconds - last.milliseconds < 1000 &&
                      last.is_from_supervisor != is_from_supervisor;
  last = echoes ? Arrival{} : present;
  return echoes;
}

void die_of(int signal) {
  note_exit(0, signal);
  guard::take_default_action(signal);
}

bool call_libraries(int signal, siginfo_t* info, void* context) {
  std::array<guard::Handler, guard::most_libraries> all{};
  const std::span handlers(all.data(), guard::handlers_of(signal, all));
  for (const guard::Handler& handler : handlers) {
    if (handler.library != state.program) {
      guard::invoke(handler, signal, info, context);
    }
  }
  return !handlers.empty();
}

void deliver_stop(int signal, siginfo_t* info, void* context) {
  const guard::Handler own{state.program, guard::disposition(state.program, signal)};
  if (guard::is_function(own.action)) {
    deferred_signal = signal;
    guard::invoke(own, signal, info, context);
  } else if (!call_libraries(signal, info, context)) {
    die_of(signal);
  }
}

void deliver_as_the_kernel_would(int signal, siginfo_t* info, void* context) {
  const guard::Handler latest = guard::latest_handler(signal);
  if (guard::is_function(latest.action)) {
    guard::invoke(latest, signal, info, context);
  } else if (latest.action.sa_handler == SIG_DFL) {
    die_of(signal);
  }
}

}  // namespace

void on_request(int signal, siginfo_t* info, void* context) {
  const bool is_from_supervisor = info->si_pid == state.supervisor;
  const bool is_from_outside = !is_from_supervisor && !is_from_the_script(info->si_pid);
  // People send these two to a process that handles them, for stacks or for a checkpoint.
  const bool is_scripts_own = (signal == SIGUSR1 || signal == SIGUSR2) &&
                              guard::is_function(guard::latest_handler(signal).action) &&
                              state.status->script.role != STOKER_SCRIPT_LOADER;
  if (is_scripts_own && (is_from_supervisor || is_from_outside) &&
      is_echo(signal, is_from_supervisor)) {
    return;
  }
  // The sender doesn't matter here, since the kernel merges two signals that are pending together.
  const bool is_stop = state.status->script.stop_signal == signal;
  if (is_stop && !state.has_delivered_stop.exchange(true)) {
    deliver_stop(signal, info, context);
    state.status->script.has_got_stop = 1;
  } else if (is_stop && (is_from_supervisor || is_from_outside)) {
    return;
  } else if (is_from_outside && !is_scripts_own && passes_signals_on()) {
    ::kill(state.supervisor, signal);
  } else if (!is_from_outside || is_scripts_own || state.status->script.own_handlers == 0 ||
             !does_the_run_stop()) {
    deliver_as_the_kernel_would(signal, info, context);
  }
}

// Whether a signal interrupts system calls, and whether children inherit SIG_IGN, must be as the
// program has asked.
void on_change(int signal) {
  const struct sigaction own = guard::disposition(state.program, signal);
  const struct sigaction latest = guard::latest_handler(signal).action;
  const struct sigaction by_default {};
  const bool is_ignored = own.sa_handler == SIG_IGN && latest.sa_handler == SIG_IGN;
  guard::install_like(signal, guard::is_function(own) || is_ignored ? own
                              : guard::is_function(latest)          ? latest
                                                                    : by_default);
  // Python knows better which of its handlers are the user's.
  if (!state.is_python) {
    const std::uint32_t bit = 1U << static_cast<unsigned>(signal);
    std::uint32_t& handlers = state.status->script.own_handlers;
    handlers = guard::is_function(own) ? handlers | bit : handlers & ~bit;
  }
}

void call_deferred_handlers() {
  if (const int signal = state.pid == ::getpid() ? deferred_signal.exchange(0) : 0; signal != 0) {
    siginfo_t info{};
    info.si_signo = signal;
    ucontext_t context{};
    call_libraries(signal, &info, &context);
  }
}

}  // namespace stoker::agent
