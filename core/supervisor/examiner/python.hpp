#pragma once

#include <sys/types.h>

#include <string>

#include "ipc/board.hpp"

namespace stoker::examiner {

// Asks the process's interpreter, as internal/interpreter.h describes. "" if it has none.
std::string python_stacks(pid_t pid, const ipc::ProcessStatus& status, bool is_stopped);

}  // namespace stoker::examiner
