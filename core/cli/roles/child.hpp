#pragma once

#include <sys/types.h>

#include <string>

namespace stoker::roles {

// Runs a probe, rank, loader or tracker, in the program itself or in a Python interpreter.
void run_child(const std::string& role, unsigned number, pid_t supervisor);

}  // namespace stoker::roles
