// The guard sits between libc and every other library in a process. It keeps the core's signal
// handlers installed, records the libraries' ("foreign") handlers, and sees each fork before any
// at-fork handler runs. It needs only libc, so that it can be preloaded into an interpreter. Before
// arm(), and in any process but the one that called arm(), every call passes through to libc.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <span>

#pragma GCC visibility push(default)

namespace stoker::guard {

enum class ForkPolicy : std::uint8_t { allow, warn, deny };

// This replaces a library's path when the code belongs to the executable.
constexpr const char* program_itself = "the program itself";

// Reports that a library forked or changed a signal's action. Each notice is sent only once.
struct Notice {
  enum class Kind : std::uint8_t { handles, ignores, forked, fork_denied };

  Kind kind;
  int signal;           // 0 for a fork
  const char* library;  // the library's path, valid until the process exits
};

// The core's callbacks, which must all be safe in a signal handler.
struct Core {
  void (*on_request)(int signal, siginfo_t* info, void* context);
  // Returns false if the core didn't send the signal. Foreign handlers then receive it.
  bool (*on_trace)(const ucontext_t& context);
  // This is called if no foreign handler has recovered. The signal's default action follows.
  void (*on_crash)(const siginfo_t& info, const ucontext_t& context);
  void (*on_notice)(const Notice& notice);
  // Returns a counter that changes whenever the program makes progress.
  std::uint64_t (*progress)();
  void (*in_forked_child)();
  // This is called when a library has changed the action of a request signal. It may be null.
  void (*on_change)(int signal) = nullptr;
};

inline constexpr std::array crash_signals{SIGSEGV, SIGBUS,  SIGFPE, SIGILL,
                                          SIGABRT, SIGTRAP, SIGSYS};

// Takes over `requests`, `trace_signal` and the crash signals. Call it on the main thread, before
// any plugin is loaded. A forked child is released, and may call it again.
void arm(const Core& core, std::span<const int> requests, int trace_signal);

// Gives the guard's handler of a request signal the flags and mask of `action`. If `action` ignores
// the signal, the kernel ignores it too.
void install_like(int signal, const struct sigaction& action);

void take_default_action(int signal);

void set_fork_policy(ForkPolicy policy);

// Reinstalls the guard's handlers where a library has bypassed the guard, as with a raw system call
// or RTLD_DEEPBIND.
void reclaim_signals();

struct Handler {
  const char* library;
  struct sigaction action;
};

inline constexpr std::size_t most_libraries = 32;

// Stores each library's latest handler for `signal` in `handlers`, ordered by the libraries' file
// names. Returns the number of handlers.
std::size_t handlers_of(int signal, std::span<Handler, most_libraries> handlers);

inline bool is_function(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void invoke(const Handler& handler, int signal, siginfo_t* info, void* context);

// Calls the handler as an ordinary function, on this thread.
void call(const Handler& handler, int signal);

const void* instruction_of(const ucontext_t& context);

}  // namespace stoker::guard

#pragma GCC visibility pop
