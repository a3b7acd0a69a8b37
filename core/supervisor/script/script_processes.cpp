#include "supervisor/script/script_processes.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/network.hpp"
#include "foundation/os/spawn.hpp"

namespace stoker::supervisor {
namespace {

// Callers hold references to the processes while more are adopted.
constexpr std::size_t most_followed = 2 * ipc::ScriptBoard::most_processes;

ipc::Phase phase_of(const ChildProcess& child) {
  const stoker_script_status& script = child.status->script;
  switch (script.activity) {
    case STOKER_SCRIPT_READING: return ipc::Phase::reading;
    case STOKER_SCRIPT_WAITING_FOR_DATA: return ipc::Phase::waiting_for_data;
    case STOKER_SCRIPT_IDLE: return ipc::Phase::idle;
    default: break;
  }
  if (child.of_script.waits_for_device) {
    return ipc::Phase::waiting_for_device;
  }
  return trains(child) && script.step > 0 ? ipc::Phase::training : ipc::Phase::running;
}

os::Exit exit_of(const ChildProcess& child, const os::ProcessEntry* zombie) {
  const pid_t pid = child.process.pid;
  if (zombie != nullptr && zombie->wait_status != 0) {
    const int status = zombie->wait_status;
    return {pid, WEXITSTATUS(status), WIFSIGNALED(status) ? WTERMSIG(status) : 0};
  }
  const ipc::ProcessStatus& status = *child.status;
  return status.has_exited ? os::Exit{pid, status.exit_code, status.exit_signal}
                           : os::Exit{pid, 0, zombie != nullptr ? 0 : os::Exit::unknown_signal};
}

}  // namespace

ScriptProcesses::ScriptProcesses(const ProcessPlan& plan, const command::Start& start,
                                 const Setting& setting, const Log& log, double now)
    : ProcessSet(ipc::ScriptBoard::most_processes),
      plan_(&plan),
      output_(log),
      environment_(plan, start, shared_board().fd().get(),
                   Value::table({{"temporary_folder", setting.temporary_folder.string()},
                                 {"snapshots", setting.snapshots},
                                 {"most_snapshot_bytes", setting.most_snapshot_bytes}})),
      scanned_owners_(ipc::ScriptBoard::most_processes) {
  const Share own = plan.own_ranks();
  board().step = start.step;
  ipc::ScriptBoard& script = board().script;
  script.roots = static_cast<unsigned>(own.count);
  script.messages_fd = setting.messages_fd;
  script.allows_fork = plan.runtime.fork == "allow";
  script.denies_fork = plan.runtime.fork == "deny";
  script.is_debugged = plan.debug;
  all().reserve(most_followed);
  for (std::size_t root = 0; root < own.count; ++root) {
    const auto rank = static_cast<unsigned>(own.first + root);
    auto [kind, launch] = launch_of(root);
    std::array<os::Fd, 2> streams;
    if (plan.debug && rank == 0) {
      launch.process_group = ::getpgid(setting.keeper);
      launch.arguments.insert(launch.arguments.begin(), plan.debugger.begin(), plan.debugger.end());
    } else {
      streams = output_.open_for(root);
      // Outside the terminal's foreground group, reading from it would suspend the script.
      const bool gets_input = rank == 0 && ::isatty(STDIN_FILENO) == 0;
      launch.fds = {gets_input ? STDIN_FILENO : -1, streams[0].get(),
                    streams[streams[1] ? 1 : 0].get()};
    }
    launch.program = launch.arguments.front();
    adopt(plan.has_spares ? setting.spares->launch(kind, launch) : os::spawn(launch), root, now);
    all().back().role = "rank";
    all().back().number = all().back().rank = rank;
  }
}

Spares::Wanted ScriptProcesses::launch_of(std::size_t root) const {
  const auto rank = static_cast<unsigned>(plan_->own_ranks().first + root);
  return {{fmt::format("script-{}", rank), rank},
          {.program = plan_->script->command.front(),
           .arguments = plan_->script->command,
           .environment = environment_.of_root(root),
           .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
           .process_group = 0,
           .directory = plan_->script->directory}};
}

std::vector<Spares::Wanted> ScriptProcesses::spares() {
  std::vector<Spares::Wanted> wanted;
  for (const ChildProcess& root : roots()) {
    if (supervisor::trains(root) && root.status->script.is_command != 0) {
      wanted.push_back(launch_of(root.status_index));
    }
  }
  return wanted;
}

void ScriptProcesses::adopt(pid_t pid, std::size_t place, double now) {
  ChildProcess* child = find(pid);
  if (child == nullptr && all().size() < most_followed) {
    child = &all().emplace_back(
        ChildProcess{.role = "helper",
                     .status_index = ChildProcess::not_on_board,
                     .on_host = plan_->placement.nodes > 1 ? " on " + os::host_name() : "",
                     .process = {pid, nullptr},
                     .start_time = now});
    child->of_script.progress_time = now;
  }
  if (child == nullptr) {
    return;
  }
  if (place != ChildProcess::not_on_board) {
    child->status_index = place;
    child->status = &shared_board().status(place);
  } else if (child->status == nullptr) {
    child->of_script.own_status = std::make_unique<ipc::ProcessStatus>();
    child->status = child->of_script.own_status.get();
  }
  child->status->main.enter(phase_of(*child));
}

const ChildProcess* ScriptProcesses::parent_of(const ChildProcess& child) const {
  const auto found = std::ranges::find(all(), child.of_script.parent,
                                       [](const ChildProcess& each) { return each.process.pid; });
  return found != all().end() ? &*found : nullptr;
}

bool ScriptProcesses::is_below(const ChildProcess& lower, const ChildProcess& ancestor) const {
  const ChildProcess* parent = parent_of(lower);
  return parent != nullptr && (parent == &ancestor || is_below(*parent, ancestor));
}

bool ScriptProcesses::is_part_of_a_rank(const ChildProcess& child) const {
  const ChildProcess* parent = parent_of(child);
  return supervisor::trains(child) || (parent != nullptr && is_part_of_a_rank(*parent));
}

bool ScriptProcesses::has_news() const {
  return !std::equal(scanned_owners_.begin(), scanned_owners_.end(),
                     board().script.owners.begin()) ||
         std::ranges::any_of(all(), [](const ChildProcess& child) {
           return child.alive && child.status->crash_signal != 0;
         });
}

ScriptProcesses::Changes ScriptProcesses::scan(const std::vector<pid_t>& others, double now) {
  // The board is read first, so that a process which joins meanwhile is not taken for dead.
  std::ranges::copy(board().script.owners, scanned_owners_.begin());
  table_ = os::process_table();
  const auto is_scripts = [&](pid_t pid) {
    for (int depth = 0; depth < 1000 && table_.contains(pid); ++depth) {
      if (table_.at(pid).parent == ::getpid()) {
        return std::ranges::count(others, pid) == 0;
      }
      pid = table_.at(pid).parent;
    }
    return false;
  };
  for (std::size_t place = board().script.roots; place < scanned_owners_.size(); ++place) {
    if (const pid_t pid = scanned_owners_[place];
        pid != 0 && (!table_.contains(pid) || is_scripts(pid))) {
      adopt(pid, place, now);
    }
  }
  for (const auto& [pid, entry] : table_) {
    if (!entry.is_dead && is_scripts(pid)) {
      adopt(pid, ChildProcess::not_on_board, now);
    }
  }
  return changes_in_table();
}

ScriptProcesses::Changes ScriptProcesses::changes_in_table() {
  Changes changes;
  for (ChildProcess& child : all()) {
    const auto found = table_.find(child.process.pid);
    const os::ProcessEntry* entry = found != table_.end() ? &found->second : nullptr;
    if (entry != nullptr) {
      child.of_script.name = entry->name;
      // An orphan still belongs to the rank that has started it.
      child.of_script.parent = entry->parent != ::getpid() ? entry->parent : child.of_script.parent;
    }
    if (is_root(child) || !child.alive) {
      continue;
    }
    if (entry == nullptr || entry->is_dead) {
      changes.exits.push_back(exit_of(child, entry));
    } else if (entry->is_stopped != (child.stopped_by != 0)) {
      changes.pauses.push_back({child.process.pid, entry->is_stopped ? SIGSTOP : 0});
    }
  }
  return changes;
}

void ScriptProcesses::forget_the_dead() {
  std::erase_if(all(), [&](const ChildProcess& child) {
    const bool is_gone = !child.alive && !is_root(child);
    if (is_gone && child.status_index != ChildProcess::not_on_board) {
      shared_board().clear_status(child.status_index);
      board().script.owners[child.status_index] = scanned_owners_[child.status_index] = 0;
    }
    return is_gone;
  });
}

bool ScriptProcesses::follow(double now) {
  bool has_progressed = false;
  for (ChildProcess& child : all()) {
    const stoker_script_status& script = child.status->script;
    const std::uint64_t progress = script.progress + script.collectives;
    if (std::exchange(child.of_script.progress, progress) != progress) {
      child.of_script.progress_time = now;
      child.of_script.waits_for_device = false;
      has_progressed = true;
    }
    child.status->main.enter(phase_of(child));
    for (const ChildProcess* above = supervisor::trains(child) ? parent_of(child) : nullptr;
         above != nullptr; above = parent_of(*above)) {
      above->status->script.is_launcher = 1;
    }
  }
  for (ChildProcess& child : all()) {
    name(child);
  }
  return has_progressed;
}

void ScriptProcesses::name(ChildProcess& child) const {
  const stoker_script_status& script = child.status->script;
  const ChildProcess* parent = parent_of(child);
  if (!is_root(child)) {
    const bool is_loader = script.role == STOKER_SCRIPT_LOADER;
    child.role = supervisor::trains(child) ? "rank" : is_loader ? "loader" : "helper";
    child.rank = supervisor::trains(child) || parent == nullptr ? static_cast<unsigned>(script.rank)
                                                                : parent->rank;
    child.number = is_loader ? static_cast<unsigned>(script.worker) : child.rank;
  }
  const bool has_peers = plan_->runtime.ranks > 1 || child.rank > 0;
  const bool launches = script.is_launcher != 0 && !supervisor::trains(child);
  child.title =
      launches ? "the launcher"
      : child.role == "helper"
          ? (child.of_script.name.empty() ? "a helper"
                                          : fmt::format("the helper '{}'", child.of_script.name))
          : "";
  child.of_rank =
      has_peers && (launches || child.role != "rank") ? fmt::format(" of rank {}", child.rank) : "";
}

bool ScriptProcesses::add_descriptors(std::vector<pollfd>& wanted) const {
  output_.add_descriptors(wanted);
  return false;
}

std::string ScriptProcesses::location(const ipc::ThreadStatus& thread_status) const {
  for (const ChildProcess& child : all()) {
    if (&child.status->main == &thread_status) {
      const stoker_script_status& script = child.status->script;
      // The process can't update its place while a call holds the GIL, so an old one may be wrong.
      constexpr double stale_seconds = 1.5;
      const bool is_stale = os::steady_seconds() - script.place_time > stale_seconds;
      const std::string_view place(script.place,
                                   is_stale ? 0 : ::strnlen(script.place, sizeof(script.place)));
      return fmt::format("{}{}{}",
                         supervisor::trains(child) && script.step > 0
                             ? fmt::format(" after step {}", script.step)
                         : script.sample > 0 ? fmt::format(" sample {}", script.sample - 1)
                                             : "",
                         place.empty() ? "" : " ", place);
    }
  }
  return "";
}

}  // namespace stoker::supervisor
