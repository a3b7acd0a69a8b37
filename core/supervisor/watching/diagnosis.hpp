// An incident's first sentence: who, in which plugin and phase, on which sample, for how long.
#pragma once

#include "foundation/os/reaper.hpp"
#include "supervisor/nodes/node_status.hpp"
#include "supervisor/processes/process_set.hpp"

namespace stoker::supervisor {

// "rank 0 (pid 12) has made no progress for 5.0s while ..."
std::string stall_text(const ProcessSet& children, const ChildProcess& child,
                       const ipc::ThreadStatus& thread_status, const std::string& how_long);

// `deadline` is as "10m (runtime.hang_timeout)".
Incident hang_of(const ProcessSet& children, const ChildProcess& child,
                 const ipc::ThreadStatus& thread_status, const std::string& deadline);
// These two are the first node's findings, for which a rank has to stand.
Incident deadlock_of(const ProcessSet& children, const ChildProcess& rank,
                     const std::string& diagnosis);
Incident mismatch_of(const ProcessSet& children, const ChildProcess& rank,
                     const std::string& diagnosis);
// Of a process that has stopped itself to be examined.
Incident crash_of(const ProcessSet& children, const ChildProcess& child, double now);
Incident death_of(const ProcessSet& children, const ChildProcess& child, const os::Exit& exit,
                  bool for_memory, double now);
Incident error_of(const ProcessSet& children, const ChildProcess& child, const Failure& failure);
// The run has missed a deadline for stopping or exiting; `what` is as "did not exit".
Incident lateness_of(const ProcessSet& children, const ChildProcess& child,
                     const std::string& what);

// The thread that has the most to answer for.
const ipc::ThreadStatus& busiest_thread(const ChildProcess& child);
// Of a crew that is late; null if all are gone.
const ChildProcess* likeliest_suspect(const ProcessSet& children);
NodeStatus::Suspect suspicion_of(const ChildProcess* child);

}  // namespace stoker::supervisor
