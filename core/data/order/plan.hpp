#pragma once

#include <vector>

#include "config/settings.hpp"
#include "data/order/schedule.hpp"
#include "data/ring/ring.hpp"
#include "foundation/base/share.hpp"
#include "host/plugin/services.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::data {

// Holds what follows from a job's config and sets. Every process derives the same plan.
struct Plan {
  explicit Plan(const ipc::Job& job)
      : settings(job.config),
        sets(plugin::sets_from(job.sets)),
        schedule(settings, sets),
        ring(plan_ring(settings, sets)),
        rank(job.place.rank),
        task(plugin::task_of(job)) {}

  // Returns the rows of a batch that belong to the rank `owner`.
  Work part_of(Work work, unsigned owner) const {
    const Share share = share_of(work.rows, owner, settings.runtime.ranks);
    work.position += share.first;
    work.rows = share.count;
    return work;
  }
  Work own_part(const Work& work) const { return part_of(work, rank); }

  // Says whether a stream gave too few rows for a batch. `rows` is the total of all ranks.
  bool is_dry(const Work& work, std::uint64_t rows) const {
    return sets[work.set].is_stream && rows < (settings.sets[work.set].drop_last ? work.rows : 1);
  }

  plugin::RunView view(DLDevice device) const {
    return {sets, schedule.expected_length(), device, settings};
  }

  config::Settings settings;
  std::vector<plugin::SetInfo> sets;
  Schedule schedule;
  RingSize ring;
  unsigned rank;
  stoker_task task;
};

}  // namespace stoker::data
