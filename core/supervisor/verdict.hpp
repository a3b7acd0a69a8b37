// An incident's first sentence: who, in which plugin and phase, on which sample, for how long.
#pragma once

#include "os/reaper.hpp"
#include "supervisor/crew.hpp"
#include "supervisor/view.hpp"

namespace stoker::supervisor {

// "rank 0 (pid 12) has made no progress for 5.0s while ..."
std::string stall_text(const Crew& crew, const Member& member, const link::Post& post,
                       const std::string& how_long);

// `deadline` is as "10m (runtime.hang_timeout)".
Incident hang_of(const Crew& crew, const Member& member, const link::Post& post,
                 const std::string& deadline);
// These two are the first node's findings, for which a rank has to stand.
Incident deadlock_of(const Crew& crew, const Member& rank, const std::string& verdict);
Incident mismatch_of(const Crew& crew, const Member& rank, const std::string& verdict);
// Of a process that has stopped itself to be examined.
Incident crash_of(const Crew& crew, const Member& member, double now);
Incident death_of(const Crew& crew, const Member& member, const os::Exit& exit, bool for_memory,
                  double now);
Incident error_of(const Crew& crew, const Member& member, const Failure& failure);
// The run has missed a deadline for stopping or exiting; `what` is as "did not exit".
Incident lateness_of(const Crew& crew, const Member& member, const std::string& what);

// The thread that has the most to answer for.
const link::Post& busiest_post(const Member& member);
// Of a crew that is late; null if all are gone.
const Member* likeliest_suspect(const Crew& crew);
View::Suspect suspicion_of(const Member* member);

}  // namespace stoker::supervisor
