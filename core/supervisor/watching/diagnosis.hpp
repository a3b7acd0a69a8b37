// Writes an incident's diagnosis: which process, plugin, phase and sample, and for how long.
#pragma once

#include "foundation/os/reaper.hpp"
#include "supervisor/nodes/node_status.hpp"
#include "supervisor/processes/process_set.hpp"

namespace stoker::supervisor {

Incident incident_of(const ProcessSet& children, const ChildProcess& child, std::string kind,
                     const Failure& diagnosis);

// Returns text like "rank 0 (pid 12) has made no progress for 5.0s while ...".
std::string stall_text(const ProcessSet& children, const ChildProcess& child,
                       const ipc::ThreadStatus& thread_status, const std::string& how_long);

// `deadline` is text like "10m (runtime.hang_timeout)".
Incident hang_of(const ProcessSet& children, const ChildProcess& child,
                 const ipc::ThreadStatus& thread_status, const std::string& deadline);
// Describes the crash of a process that has stopped itself to be examined.
Incident crash_of(const ProcessSet& children, const ChildProcess& child, double now);
Incident death_of(const ProcessSet& children, const ChildProcess& child, const os::Exit& exit,
                  bool for_memory, double now);
Incident error_of(const ProcessSet& children, const ChildProcess& child, const Failure& failure);
// The run has missed a deadline for stopping or exiting. `what` is text like "did not exit".
Incident lateness_of(const ProcessSet& children, const ChildProcess& child,
                     const std::string& what);

// Returns the thread to blame: a busy relay, else a saver that is awaited, else the main thread.
const ipc::ThreadStatus& busiest_thread(const ChildProcess& child);
// Returns the child to blame if the set misses a deadline, or null if all children are gone.
const ChildProcess* likeliest_suspect(const ProcessSet& children);
NodeStatus::Suspect suspicion_of(const ChildProcess* child);

}  // namespace stoker::supervisor
