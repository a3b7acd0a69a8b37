// The probe process loads plugins on the supervisor's behalf, so that one that crashes or hangs
// while it is merely being checked costs a plain message. requests.hpp has what it is asked.
#pragma once

#include "ipc/child.hpp"

namespace stoker::probe {

void run_probe(ipc::Child& child, void (*run_task)(ipc::Child&, const ipc::Job&));

}  // namespace stoker::probe
