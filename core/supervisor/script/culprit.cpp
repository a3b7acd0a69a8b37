#include "supervisor/script/culprit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "foundation/base/text.hpp"

namespace stoker::supervisor {
namespace {

using Processes = std::vector<const ChildProcess*>;

template <class Condition>
Processes living(const ScriptProcesses& processes, Condition condition) {
  Processes found;
  for (const ChildProcess& child : processes.all()) {
    if (child.alive && condition(child)) {
      found.push_back(&child);
    }
  }
  return found;
}

std::uint64_t collectives_of(const ChildProcess* child) {
  return child->status->script.collectives;
}

bool waits_for_data(const ChildProcess* child) {
  return child->status->script.activity == STOKER_SCRIPT_WAITING_FOR_DATA;
}

// A shell only waits for its command, and so does a launcher whose ranks have yet to train.
const ChildProcess* innermost_below(const ScriptProcesses& processes, const ChildProcess* child) {
  while (!is_python(*child)) {
    const Processes below = living(
        processes, [&](const ChildProcess& each) { return processes.parent_of(each) == child; });
    if (below.empty()) {
      break;
    }
    child = *std::ranges::max_element(below, {}, [](auto each) { return is_python(*each); });
  }
  return child;
}

// Batches are awaited in order, so the awaited worker is the one that has been at work the longest.
const ChildProcess* awaited_worker(const ScriptProcesses& processes, const ChildProcess* rank) {
  const Processes workers = living(processes, [&](const ChildProcess& each) {
    return each.is_loader() && each.rank == rank->rank &&
           each.status->script.activity != STOKER_SCRIPT_IDLE;
  });
  const auto progress_time = [](const ChildProcess* each) { return each->of_script.progress_time; };
  return workers.empty() ? nullptr : *std::ranges::min_element(workers, {}, progress_time);
}

Culprit judge_collectives(const Processes& ranks, const ChildProcess* rank, std::uint64_t most) {
  const std::uint64_t issued = collectives_of(rank);
  if (issued < most) {
    return {rank, "hang",
            fmt::format("; {} is behind, with {} against {}, and the other ranks wait for it",
                        rank->label(), counted(issued, "collective"), most)};
  }
  const auto other = std::ranges::find_if(ranks, [&](const ChildProcess* each) {
    return !collective_of(*each).empty() && collective_of(*each) != collective_of(*rank);
  });
  if (other != ranks.end() && !collective_of(*rank).empty()) {
    return {
        rank, "mismatch",
        fmt::format("; the ranks' collectives differ: as number {}, {} issued {}, but {} issued {}",
                    issued, rank->label(), collective_of(*rank), (*other)->label(),
                    collective_of(**other))};
  }
  const auto is_as_suspect = [&](const ChildProcess* each) {
    return each != rank && each->stopped_by == rank->stopped_by &&
           waits_for_data(each) == waits_for_data(rank);
  };
  return {rank, "hang",
          issued > 0 && std::ranges::any_of(ranks, is_as_suspect)
              ? "; another rank is stuck after as many collectives, so the culprit is undetermined"
              : ""};
}

}  // namespace

std::string_view collective_of(const ChildProcess& child) {
  const auto& name = child.status->script.collective;
  return {name, ::strnlen(name, sizeof(name))};
}

Culprit find_culprit(const ScriptProcesses& processes, std::uint64_t most_collectives) {
  const Processes stopped =
      living(processes, [](const ChildProcess& each) { return each.stopped_by != 0; });
  if (!stopped.empty()) {
    const auto is_helper = [](const ChildProcess* each) { return each->role == "helper"; };
    return {*std::ranges::min_element(stopped, {}, is_helper), "hang", ""};
  }
  // A root that has not begun to train may be what the others wait for.
  Processes ranks = living(processes, [](const ChildProcess& each) {
    return trains(each) || (each.role == "rank" && each.status->script.is_launcher == 0);
  });
  ranks = ranks.empty() ? living(processes, [](const ChildProcess&) { return true; }) : ranks;
  const ChildProcess* rank = *std::ranges::min_element(ranks, {}, [](const ChildProcess* each) {
    return std::tuple(collectives_of(each), !collective_of(*each).empty(), !waits_for_data(each));
  });
  Culprit culprit = judge_collectives(ranks, rank, most_collectives);
  if (const ChildProcess* worker =
          waits_for_data(rank) ? awaited_worker(processes, rank) : nullptr) {
    culprit.child = worker;
    culprit.waiters = fmt::format("; {} waits for its batch{}", rank->label(),
                                  collectives_of(rank) < most_collectives ? culprit.waiters : "");
  } else {
    culprit.child = innermost_below(processes, rank);
  }
  return culprit;
}

}  // namespace stoker::supervisor
