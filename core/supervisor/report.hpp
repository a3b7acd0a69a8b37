// The files of incidents/.
#pragma once

#include <string>

#include "supervisor/crew.hpp"
#include "supervisor/vitals.hpp"

namespace stoker::supervisor {

std::string report_text(const Incident& incident, const std::string& consequence, const Crew& crew,
                        const Vitals& vitals, double now);

}  // namespace stoker::supervisor
