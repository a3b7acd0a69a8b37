#include "supervisor/loop/process_plan.hpp"

#include "foundation/base/units.hpp"

namespace stoker::supervisor {

std::optional<std::string> ProcessPlan::loss_of(const ipc::Channel& channel,
                                                double silent_seconds) const {
  if (channel.closed()) {
    return "was lost: its supervisor has gone";
  }
  if (silent_seconds > silence_seconds() && !debug) {
    return "was lost: it has been silent for " + exact_duration(silence_seconds()) +
           " (runtime.hang_timeout)";
  }
  return std::nullopt;
}

}  // namespace stoker::supervisor
