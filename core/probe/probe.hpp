// The probe process loads plugins on the supervisor's behalf, so that one that crashes or hangs
// while it is merely being checked costs a plain message. It answers four requests:
//
//   describe {library}           -> answer {plugins}
//   survey                       -> answer, both as in survey.hpp
//   inspect {config, libraries}  -> answer {sets, cache, metrics, problems}
//   try                          -> answer, as in contract/trial.hpp
//
// or sends a failure. Before its answer it may send log records, and "working" {table}.
#pragma once

#include "link/child.hpp"

namespace stoker::probe {

void run_probe(link::Child& child);

}  // namespace stoker::probe
