// The agent is preloaded into every process of a script, beside the guard. It acts only in the
// processes that the supervisor has started, and in those that call stoker_join_script(). It needs
// only libc, and most of it runs in signal handlers.
#pragma once

#include "guard/guard.hpp"
#include "ipc/board.hpp"

namespace stoker::agent {

struct State {
  pid_t supervisor = 0;
  ipc::Board* board = nullptr;
  ipc::ProcessStatus* status = nullptr;
  pid_t pid = 0;  // differs from getpid() in a child that has not joined
  bool is_root = false;
  bool is_python = false;
  std::atomic<bool> has_delivered_stop = false;
  const char* program = nullptr;  // the executable, or the library that holds its interpreter
  int messages_fd = -1;
};

inline constinit State state;

void note_exit(int code, int signal);

// signals.cpp defines these three.
void on_request(int signal, siginfo_t* info, void* context);
void on_change(int signal);
// Runs the libraries' handlers that have waited for the program's own save.
void call_deferred_handlers();

}  // namespace stoker::agent
