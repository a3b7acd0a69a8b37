// What the guard does in a process that loads plugins. A request only goes to the supervisor; a
// crash waits to be examined; what libraries do with signals and fork is reported.
#pragma once

#include <string>

#include "guard/guard.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

// Stands for a library's path in what the interpreter has done on its code's behalf.
constexpr const char* python_code = "Python code";

void arm_guard(ipc::Child& child);

// A value of runtime.fork. Until this is called, forks are allowed.
void set_fork_policy(const std::string& word);

// The guard's notices may arise in a signal handler, so they wait for this call, on the relay.
void log_guard_notices();

// Replaces the log record that a notice becomes. `library` is the one that has acted.
using DescribeNotice = Value (*)(const guard::Notice& notice, const std::string& library);
void describe_guard_notices_with(DescribeNotice describe);

// In a child that a plugin has forked, which has no part in the run.
bool is_forked_child();

}  // namespace stoker::plugin
