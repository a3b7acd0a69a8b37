#pragma once

#include <vector>

#include "config/settings.hpp"
#include "data/ring.hpp"
#include "data/schedule.hpp"
#include "plugin/shapes.hpp"

namespace stoker::data {

// All that follows from a job's "config" and "sets". Every process derives it alike.
struct Plan {
  explicit Plan(const Value& job)
      : settings(job["config"]),
        sets(plugin::sets_from(job["sets"])),
        schedule(settings, sets),
        ring(plan_ring(settings, sets)) {}

  config::Settings settings;
  std::vector<plugin::SetInfo> sets;
  Schedule schedule;
  RingSize ring;
};

}  // namespace stoker::data
