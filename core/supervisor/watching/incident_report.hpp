// The files of incidents/. The node that has the incident writes a dossier, and the first node
// files it, once the consequence is known.
#pragma once

#include <string>

#include "supervisor/processes/process_set.hpp"
#include "supervisor/watching/resource_monitor.hpp"

namespace stoker::supervisor {

IncidentDetails details_of(const ChildProcess& culprit, const Incident& incident,
                           const ProcessSet& children, const ResourceMonitor& resources,
                           double now);

// What the rest of the run adds to a report.
struct Background {
  std::string activities{};  // of the other nodes
  std::string collectives{};
};

void file_report(Log& log, const IncidentDetails& details, const std::string& consequence,
                 const Background& background = {});

}  // namespace stoker::supervisor
