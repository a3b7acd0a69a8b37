#pragma once

#include <sys/types.h>

#include <string>

#include "ipc/board.hpp"

namespace stoker::examiner {

// Asks the process's interpreter for its stacks (see internal/interpreter.h). Returns "" if none.
std::string python_stacks(pid_t pid, const ipc::ProcessStatus& status, bool is_stopped);

}  // namespace stoker::examiner
