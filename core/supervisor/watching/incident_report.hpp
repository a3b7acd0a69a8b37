// The reports in incidents/. The node on which an incident happens gathers its details, and node 0
// writes the report once the consequence is known.
#pragma once

#include <string>

#include "supervisor/output/log.hpp"

namespace stoker::supervisor {

// What the rest of the run adds to a report.
struct OtherNodes {
  std::string activities{};  // what the other nodes' processes were doing
  std::string collectives{};
};

void file_report(Log& log, const IncidentDetails& details, const std::string& consequence,
                 const OtherNodes& background = {});

}  // namespace stoker::supervisor
