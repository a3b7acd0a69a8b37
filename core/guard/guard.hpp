// The guard stands between libc and every other library in a process. It keeps the core's signal
// handlers installed, records the foreign ones, and sees each fork before any at-fork handler runs.
// It is a shared library that needs only libc, so that it can be preloaded into an interpreter.
// Until arm(), and in any other process than the one that called it, every call passes through.
#pragma once

#include <csignal>
#include <cstdint>
#include <span>

#pragma GCC visibility push(default)

namespace stoker::guard {

enum class ForkPolicy : std::uint8_t { allow, warn, deny };

// Stands for a library's path where the code is the executable's own.
constexpr const char* program_itself = "the program itself";

// Something that a library did. Each is reported once.
struct Notice {
  enum class Kind : std::uint8_t { handles, ignores, forked, fork_denied };

  Kind kind;
  int signal;           // 0 for a fork
  const char* library;  // its path; valid for good
};

// All of these must be safe in a signal handler.
struct Core {
  void (*on_request)(int signal);
  // False if the signal wasn't the core's; foreign handlers then get it.
  bool (*on_trace)(const ucontext_t& context);
  // No foreign handler has recovered. The signal's default action follows.
  void (*on_crash)(const siginfo_t& info, const ucontext_t& context);
  void (*on_notice)(const Notice& notice);
  // A count that changes while the program gets on.
  std::uint64_t (*progress)();
  void (*in_forked_child)();
};

// Takes over `requests`, `trace_signal` and the signals of a crash. Call it once, before any plugin
// is loaded, on the main thread.
void arm(const Core& core, std::span<const int> requests, int trace_signal);

void set_fork_policy(ForkPolicy policy);

// Takes back the signals that a library has reached by a way around the guard, such as a raw system
// call or RTLD_DEEPBIND.
void reclaim_signals();

struct Handler {
  const char* library;
  struct sigaction action;
};

inline constexpr std::size_t most_libraries = 32;

// The foreign handlers of a signal, the latest of each library, ordered by the libraries' file
// names. Returns how many there are.
std::size_t handlers_of(int signal, std::span<Handler, most_libraries> handlers);

// As an ordinary function, on this thread.
void call(const Handler& handler, int signal);

const void* instruction_of(const ucontext_t& context);

}  // namespace stoker::guard

#pragma GCC visibility pop
