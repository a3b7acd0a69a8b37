#pragma once

#include <sys/types.h>

#include <string>

#include "link/board.hpp"

namespace stoker::examiner {

// Asks the process's interpreter, as internal/interpreter.h describes. "" if it has none.
std::string python_stacks(pid_t pid, const link::Seat& seat, bool is_stopped);

}  // namespace stoker::examiner
