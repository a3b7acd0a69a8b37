// A process's threads, and their stacks as bare addresses.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ipc/board.hpp"
#include "supervisor/examiner/symbols.hpp"

namespace stoker::examiner {

struct Thread {
  pid_t id = 0;
  std::string name;
  std::string state;
  bool can_run = false;
  bool blocks_trace_signal = false;
  bool ignores_signals = false;  // it is in no system call that a signal would cut short
  std::string note{};
  // Each points into its instruction, since a return address may be the start of another function.
  std::vector<std::uintptr_t> addresses{};
};

std::vector<Thread> threads_of(pid_t pid);

// Returns false if ptrace isn't allowed.
bool seize(pid_t thread);
// Calls `look` while a seized thread is stopped, and then detaches. Returns false if it won't stop.
bool while_paused(pid_t thread, const std::function<void()>& look);

// Uses ptrace, which stops the thread for a moment. Returns false if ptrace isn't allowed.
bool trace_from_outside(Thread& thread, const Symbols& symbols);

// Signals the thread to take its own stack. A stopped or stuck thread never answers.
void trace_from_inside(pid_t pid, Thread& thread, ipc::Trace& trace, bool will_fail);

void copy_trace(const ipc::Trace& trace, Thread& thread);

}  // namespace stoker::examiner
