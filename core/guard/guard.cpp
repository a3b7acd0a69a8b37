#include "guard/guard.hpp"

#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>

#include "guard/registry.hpp"
#include "guard/state.hpp"

namespace stoker::guard {
namespace {

// A separate stack lets the main thread report its stack overflow. Foreign handlers run on it too.
alignas(16) std::array<char, 256U << 10U> signal_stack;

void install(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction& action = state.installed[static_cast<std::size_t>(signal)];
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK | flags;
  real_sigaction(signal, &action, nullptr);
}

void on_request(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  if (is_armed_here()) {
    state.core.on_request(signal, info, context);
  } else {
    // This is a child for which no at-fork handler ran, so the signal gets its default action.
    take_default_action(signal);
  }
  errno = saved;
}

void on_trace(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  if (is_armed_here() && !state.core.on_trace(*static_cast<ucontext_t*>(context))) {
    std::array<Handler, most_libraries> handlers{};
    for (const Handler& handler : std::span(handlers.data(), handlers_of(signal, handlers))) {
      invoke(handler, signal, info, context);
    }
  }
  errno = saved;
}

void release_forked_child() {
  if (state.armed_pid.exchange(0) == 0) {
    return;
  }
  unlock_registry();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (holds(signal)) {
      const struct sigaction foreign = latest_handler(signal).action;
      real_sigaction(signal, &foreign, nullptr);
    }
  }
  state.core.in_forked_child();
}

}  // namespace

bool is_armed_here() { return state.armed_pid == ::getpid(); }

bool holds(int signal) {
  return signal > 0 && signal < NSIG &&
         is_function(state.installed[static_cast<std::size_t>(signal)]);
}

bool is_request(int signal) {
  return state.installed[static_cast<std::size_t>(signal)].sa_sigaction == on_request;
}

void take_default_action(int signal) {
  const struct sigaction by_default {};
  real_sigaction(signal, &by_default, nullptr);
  ::raise(signal);
}

void install_like(int signal, const struct sigaction& action) {
  struct sigaction ours = state.installed[static_cast<std::size_t>(signal)];
  if (is_function(action)) {
    ours.sa_mask = action.sa_mask;
    ours.sa_flags = SA_SIGINFO | (action.sa_flags & (SA_RESTART | SA_ONSTACK | SA_NODEFER));
  }
  real_sigaction(signal, action.sa_handler == SIG_IGN ? &action : &ours, nullptr);
}

void invoke(const Handler& handler, int signal, siginfo_t* info, void* context) {
  const auto flags = static_cast<unsigned>(handler.action.sa_flags);
  if ((flags & SA_RESETHAND) != 0) {
    set_disposition(handler.library, signal, {});
  }
  invoked_library = handler.library;
  if ((flags & SA_SIGINFO) != 0) {
    handler.action.sa_sigaction(signal, info, context);
  } else {
    handler.action.sa_handler(signal);
  }
}

void arm(const Core& core, std::span<const int> requests, int trace_signal) {
  if (state.core.on_request == nullptr) {
    // This handler is registered first, so it runs first in a child. It sees libc's own forks too.
    ::pthread_atfork(nullptr, nullptr, release_forked_child);
  }
  state.core = core;
  state.armed_pid = ::getpid();

  const stack_t stack{signal_stack.data(), 0, signal_stack.size()};
  ::sigaltstack(&stack, nullptr);
  for (const int signal : requests) {
    install(signal, on_request, 0);
  }
  install(trace_signal, on_trace, 0);
  for (const int signal : crash_signals) {
    // Faults are never blocked, since a foreign handler may longjmp without restoring the mask.
    install(signal, on_fault, SA_NODEFER);
  }
}

void set_fork_policy(ForkPolicy policy) { state.fork_policy = policy; }

void reclaim_signals() {
  for (int signal = 1; signal < NSIG && is_armed_here(); ++signal) {
    const struct sigaction& ours = state.installed[static_cast<std::size_t>(signal)];
    struct sigaction found {};
    if (!holds(signal) || real_sigaction(signal, nullptr, &found) != 0 ||
        found.sa_handler == ours.sa_handler) {
      continue;
    }
    real_sigaction(signal, &ours, nullptr);
    if (is_function(found)) {
      const char* library = library_at(reinterpret_cast<const void*>(found.sa_handler));
      set_disposition(library, signal, found);
      report_once({Notice::Kind::handles, signal, library});
    }
  }
}

void call(const Handler& handler, int signal) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = SI_USER;
  ucontext_t context{};
  invoke(handler, signal, &info, &context);
}

const void* instruction_of(const ucontext_t& context) {
#if defined(__x86_64__)
  const auto address = context.uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
  const auto address = context.uc_mcontext.pc;
#else
  const std::uintptr_t address = 0;
#endif
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace stoker::guard
