// Tells the process that holds a script up from those that wait for it.
#pragma once

#include "supervisor/script/script_processes.hpp"

namespace stoker::supervisor {

struct Culprit {
  const ChildProcess* child;
  std::string kind;     // "hang" or "mismatch"
  std::string waiters;  // a clause such as "; rank 0 waits for its batch", or ""
};

// `most_collectives` is the highest count of any rank of the run. Some process must be alive.
Culprit find_culprit(const ScriptProcesses& processes, std::uint64_t most_collectives);

// Returns the name of the function of torch.distributed that the process is in, or "".
std::string_view collective_of(const ChildProcess& child);

}  // namespace stoker::supervisor
