// Connects the guard in a process that loads plugins. Request signals are forwarded to the
// supervisor, a crash waits to be examined, and libraries' use of signals and fork is reported.
#pragma once

#include <string>

#include "guard/guard.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

// Replaces a library's path in notices about what the interpreter did for Python code.
constexpr const char* python_code = "Python code";

void arm_guard(ipc::Child& child);

// `word` is a value of runtime.fork. Until this is called, forks are allowed.
void set_fork_policy(const std::string& word);

// The relay thread calls this, since notices may arise in a signal handler, which can't log.
void log_guard_notices();

// Overrides how a notice becomes a log record. `library` is the library that caused the notice.
using DescribeNotice = Value (*)(const guard::Notice& notice, const std::string& library);
void describe_guard_notices_with(DescribeNotice describe);

// Says whether this process is a plugin's forked child, which has no part in the run.
bool is_forked_child();

}  // namespace stoker::plugin
