// The files of incidents/. The node that has the incident writes a dossier, and the first node
// files it, once the consequence is known.
#pragma once

#include <string>

#include "supervisor/crew.hpp"
#include "supervisor/vitals.hpp"

namespace stoker::supervisor {

IncidentDetails dossier_on(const Member& culprit, const Incident& incident, const Crew& crew,
                           const Vitals& vitals, double now);

// What the rest of the run adds to a report.
struct Background {
  std::string scene{};  // of the other nodes
  std::string collectives{};
};

void file_report(Log& log, const IncidentDetails& dossier, const std::string& consequence,
                 const Background& background = {});

}  // namespace stoker::supervisor
