#pragma once

#include <string>
#include <vector>

#include "launch/preflight/preflight.hpp"

namespace stoker::tune {

// What the first seconds of a run show.
struct Measurement {
  std::string failure{};  // if this is not empty, the rest means nothing
  double step_seconds = 0;
  double first_step_seconds = 0;  // includes any compiling
  double data_wait = 0;
  std::vector<double> losses{};  // of the first steps
};

struct Trial {
  launch::Prepared prepared;
  Measurement measurement;
};

// Trains for a few seconds in a temporary folder, without trackers. Throws if the config would not
// run.
Trial run_trial(supervisor::Context& context, const os::Path& file,
                const std::vector<std::string>& overrides);

}  // namespace stoker::tune
