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

// A script that doesn't handle the signal gets SIGTERM, which is how most scripts are told to save.
void announce_to(ChildProcess& child, int wanted) {
  const bool keeps_signal =
      handles(child, wanted) || (wanted == SIGINT && !handles(child, SIGTERM));
  child.of_script.was_signalled = true;
  child.status->script.stop_signal = keeps_signal ? wanted : SIGTERM;
}

void send_to(const ChildProcess& child) {
  ::kill(child.process.pid, child.status->script.stop_signal);
  if (child.stopped_by != 0 && child.status->crash_signal == 0) {
    ::kill(child.process.pid, SIGCONT);
  }
}

}  // namespace

bool serves_others(const ChildProcess& child) {
  // A pool's forked worker would run the script's handler, and save its own stale copy.
  const stoker_script_status& script = child.status->script;
  return child.is_loader() ||
         (child.role == "helper" &&
          (script.inherits_handlers != 0 || os::cleans_up_after_others(child.process.pid)));
}

void StopDelivery::advance(ScriptProcesses& processes) {
  const auto is_saving = [](const ChildProcess& child) {
    return child.alive && child.status->script.is_saving != 0;
  };
  if (!has_chosen_savers_ && std::ranges::any_of(processes.all(), is_saving)) {
    return;
  }
  for (const ChildProcess& child : processes.all()) {
    if (child.status->has_exited && child.status->script.holds_exit != 0) {
      stop_launchers_of(processes, child);
      child.status->script.holds_exit = 0;
    }
  }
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
  std::vector<const ChildProcess*> announced;
  for (auto [entry, end] = waiting.equal_range(turn); entry != end; ++entry) {
    ChildProcess& child = *entry->second;
    if (!child.of_script.was_signalled) {
      child.status->script.holds_exit =
          static_cast<int>(turn != Turn::the_rest && !processes.is_root(child));
      announce_to(child, signal_);
      announced.push_back(&child);
      if (turn != Turn::the_rest || !has_chosen_savers_ || processes.is_root(child)) {
        awaited_.push_back(child.process.pid);
      }
    }
  }
  // Lightning's first rank passes its signal on, and the others must know that one as the stop.
  std::ranges::for_each(announced, [](const ChildProcess* child) { send_to(*child); });
  has_chosen_savers_ = true;
}

// A wrapper that saw its child exit would go on to its next command. A shell does so after SIGINT
// too, so it gets SIGTERM. For the same reason, the outermost wrapper gets its signal first.
void StopDelivery::stop_launchers_of(ScriptProcesses& processes, const ChildProcess& saver) {
  std::vector<const ChildProcess*> launchers;
  for (const ChildProcess* above = processes.parent_of(saver); above != nullptr;
       above = processes.parent_of(*above)) {
    const bool is_needed = std::ranges::any_of(processes.all(), [&](const ChildProcess& each) {
      return each.alive && !each.status->has_exited &&
             turn_of(processes, each, signal_) != Turn::the_rest && !serves_others(each) &&
             processes.is_below(each, *above);
    });
    if (is_needed || !above->alive || above->of_script.was_signalled) {
      break;
    }
    const bool saves = turn_of(processes, *above, signal_) != Turn::the_rest;
    ChildProcess& launcher = *processes.find(above->process.pid);
    launcher.status->script.holds_exit = saves && !processes.is_root(launcher) ? 1 : 0;
    announce_to(launcher, saves ? signal_ : SIGTERM);
    launchers.insert(launchers.begin(), &launcher);
    if (saves) {
      awaited_.push_back(launcher.process.pid);
      break;
    }
  }
  std::ranges::for_each(launchers, [](const ChildProcess* each) { send_to(*each); });
}

bool StopDelivery::awaits(const ScriptProcesses& processes) const {
  return std::ranges::any_of(processes.all(), [&](const ChildProcess& child) {
    return child.alive && std::ranges::count(awaited_, child.process.pid) > 0;
  });
}

}  // namespace stoker::supervisor
