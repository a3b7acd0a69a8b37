// What the guard does in a process that loads plugins. A request only goes to the supervisor; a
// crash waits to be examined; what libraries do with signals and fork is reported.
#pragma once

#include <string>

#include "link/child.hpp"

namespace stoker::plugin {

// Stands for a library's path in what the interpreter has done on its code's behalf.
constexpr const char* python_code = "Python code";

void arm_guard(link::Child& child);

// A value of runtime.fork. Until this is called, forks are allowed.
void set_fork_policy(const std::string& word);

// The guard's notices may arise in a signal handler, so they wait for this call, on the relay.
void log_guard_notices();

// In a child that a plugin has forked, which has no part in the run.
bool is_forked_child();

}  // namespace stoker::plugin
