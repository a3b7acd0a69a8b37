#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "guard/guard.hpp"

namespace stoker::guard {

struct State {
  Core core{};
  std::atomic<pid_t> armed_pid = 0;
  std::atomic<ForkPolicy> fork_policy = ForkPolicy::allow;
  std::array<struct sigaction, NSIG> installed{};  // empty for signals that aren't taken over
};

inline constinit State state;

// This is the library whose handler the guard last called on this thread. Any TLS model other than
// initial-exec may allocate on first use.
__attribute__((tls_model("initial-exec"))) inline thread_local const char* invoked_library =
    nullptr;

// Compares pids, since a vfork child shares this process's memory.
bool is_armed_here();
bool holds(int signal);
bool is_request(int signal);

// Another thread may have held the registry's lock during a fork.
void unlock_registry();

int real_sigaction(int signal, const struct sigaction* action, struct sigaction* before);

void on_fault(int signal, siginfo_t* info, void* context);

}  // namespace stoker::guard
