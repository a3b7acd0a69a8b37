#include "supervisor/script/stop_delivery.hpp"

#include <algorithm>
#include <csignal>

namespace stoker::supervisor {
namespace {

// A lower turn gets the signal earlier.
enum class Turn { rank_with_handler, python_with_handler, rank, the_rest };

Turn turn_of(const ScriptProcesses& processes, const ChildProcess& child, int signal) {
  const bool saves = is_python(child) && (handles(child, signal) || handles(child, SIGTERM));
  if (trains(child)) {
    return saves ? Turn::rank_with_handler : Turn::rank;
  }
  return saves && !processes.is_part_of_a_rank(child) ? Turn::python_with_handler : Turn::the_rest;
}

}  // namespace

bool serves_others(const ChildProcess& child) {
  // A pool's forked worker would run the script's handler, and save its own stale copy.
  const stoker_script_status& script = child.status->script;
  return child.is_loader() ||
         (child.role == "helper" && ((script.inherits_handlers != 0 && script.own_handlers != 0) ||
                                     os::cleans_up_after_others(child.process.pid)));
}

void StopDelivery::advance(ScriptProcesses& processes) {
  std::multimap<Turn, ChildProcess*> waiting;
  for (ChildProcess& child : processes.all()) {
    if (child.alive && !serves_others(child)) {
      waiting.emplace(turn_of(processes, child, signal_), &child);
    }
  }
  if (waiting.empty()) {
    return;
  }
  const Turn turn = waiting.begin()->first;
  // A process that appears while others are saving may be part of the save, such as an upload.
  if (turn == Turn::the_rest && awaits(processes)) {
    return;
  }
  for (auto [entry, end] = waiting.equal_range(turn); entry != end; ++entry) {
    ChildProcess& child = *entry->second;
    if (!child.of_script.was_signalled) {
      send_to(child);
      if (turn != Turn::the_rest || !has_chosen_savers_ || processes.is_root(child)) {
        awaited_.push_back(child.process.pid);
      }
    }
  }
  has_chosen_savers_ = true;
}

// A script that doesn't handle the signal gets SIGTERM, which is how most scripts are told to save.
void StopDelivery::send_to(ChildProcess& child) {
  const bool keeps_signal =
      handles(child, signal_) || (signal_ == SIGINT && !handles(child, SIGTERM));
  const int signal = keeps_signal ? signal_ : SIGTERM;
  child.of_script.was_signalled = true;
  child.status->script.stop_signal = signal;
  ::kill(child.process.pid, signal);
  if (child.stopped_by != 0 && child.status->crash_signal == 0) {
    ::kill(child.process.pid, SIGCONT);
  }
}

bool StopDelivery::awaits(const ScriptProcesses& processes) const {
  return std::ranges::any_of(processes.all(), [&](const ChildProcess& child) {
    return child.alive && std::ranges::count(awaited_, child.process.pid) > 0;
  });
}

}  // namespace stoker::supervisor
