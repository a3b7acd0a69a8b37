// The probe process loads plugins for the supervisor, so that a plugin that crashes or hangs during
// a check causes only an error message. requests.hpp has the requests to the probe.
#pragma once

#include "ipc/child.hpp"

namespace stoker::probe {

void run_probe(ipc::Child& child, void (*run_task)(ipc::Child&, const ipc::Job&));

}  // namespace stoker::probe
