#include "supervisor/processes/rank_processes.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "foundation/os/network.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::supervisor {
namespace {

std::vector<os::Fd> make_ring_memory(std::uint64_t slots) {
  std::vector<os::Fd> pieces(slots + 1);
  std::ranges::generate(pieces, [] { return os::make_shared_memory("stoker-ring"); });
  return pieces;
}

// Modules may read the rank's variables and draw random numbers while they are imported.
Spares::Kind kind_of(const ProcessPlan& plan, const std::string& role, std::uint64_t rank) {
  const RolePlan& role_plan = role == "loader" ? plan.loader : plan.rank;
  const Share own = plan.own_ranks();
  const Value variables = Value::table({{"RANK", std::to_string(rank)},
                                        {"WORLD_SIZE", std::to_string(plan.runtime.ranks)},
                                        {"LOCAL_RANK", std::to_string(rank - own.first)},
                                        {"LOCAL_WORLD_SIZE", std::to_string(own.count)}});
  return {fmt::format("{}-{}", role, rank), static_cast<unsigned>(rank), role_plan.threads,
          Value::table({{"targets", Value::list_of(role_plan.targets)},
                        {"variables", variables},
                        {"has_model",
                         role == "rank" && plan.job.in_python.has(
                                               plan.job.config["model"]["plugin"].text_or(""))}})};
}

}  // namespace

std::vector<Spares::Wanted> spares_for(const ProcessPlan& plan) {
  std::vector<Spares::Wanted> wanted;
  const Share own = plan.own_ranks();
  for (const auto& [role, role_plan, count] :
       {std::tuple("rank", &plan.rank, 1U), {"loader", &plan.loader, plan.loaders_per_rank}}) {
    const ipc::ChildLaunch launch{.role = role,
                                  .threads = role_plan->threads,
                                  .ring = std::vector<int>(plan.ring_slots + 1, -1),
                                  .environment = role_plan->environment,
                                  .python = role_plan->python};
    // Every rank gets its first loader's spare before any gets a second.
    for (std::uint64_t at = 0; at < count * own.count && !launch.python.is_null(); ++at) {
      wanted.push_back(
          {kind_of(plan, role, own.first + at % own.count), ipc::process_for(launch, -1)});
    }
  }
  return wanted;
}

RankProcesses::Ring::Ring(std::uint64_t slots)
    : memory(make_ring_memory(slots)), slot_owners(memory.front(), slots) {}

RankProcesses::RankProcesses(const ProcessPlan& process_plan, Setting setting, double now)
    : ProcessSet(process_plan.own_ranks().count * (1 + process_plan.loaders_per_rank)),
      process_plan_(&process_plan),
      setting_(setting),
      own_(process_plan.own_ranks()) {
  for (const int signal : os::request_signals()) {
    if (process_plan.runtime.action_of(signal) == config::SignalAction::stop) {
      board().stopping_signals |= 1U << static_cast<unsigned>(signal);
    }
  }
  for (std::uint64_t rank = own_.first; own_.holds(rank); ++rank) {
    rings_.emplace_back(process_plan.ring_slots);
    add("rank", rank, rank);
  }
  const std::uint64_t workers = process_plan.loaders_per_rank;
  for (std::uint64_t number = own_.first * workers; number < (own_.first + own_.count) * workers;
       ++number) {
    add("loader", number, number / workers);
  }
  for (ChildProcess& child : all()) {
    launch(child, setting_.restarted, now);
  }
}

void RankProcesses::add(const std::string& role, std::uint64_t number, std::uint64_t rank) {
  const bool names_rank = role == "loader" && process_plan_->runtime.ranks > 1;
  all().push_back({role, static_cast<unsigned>(number), all().size(), static_cast<unsigned>(rank),
                   names_rank ? fmt::format(" of rank {}", rank) : "",
                   process_plan_->placement.nodes > 1 ? " on " + os::host_name() : ""});
}

ChildProcess* RankProcesses::rank(std::uint64_t number) {
  return own_.holds(number) ? &ranks()[number - own_.first] : nullptr;
}

void RankProcesses::launch(ChildProcess& child, bool restarted, double now) {
  ipc::Job job = process_plan_->job;
  job.place = {.attempt = setting_.attempt,
               .restarted = restarted,
               .recovery = setting_.recovery,
               .rank = child.rank,
               .local_rank = static_cast<unsigned>(child.rank - own_.first),
               .local_ranks = static_cast<unsigned>(own_.count),
               .address = process_plan_->placement.address,
               .most_snapshot_bytes = setting_.most_snapshot_bytes};
  const bool is_first = !child.is_loader() && child.rank == 0;
  const RolePlan& role = child.is_loader() ? process_plan_->loader : process_plan_->rank;
  ipc::ChildLaunch launch{.threads = role.threads,
                          .cache = process_plan_->cache_fd,
                          .banned_samples = setting_.banned_samples_fd,
                          // Only rank 0 commits checkpoints, so only rank 0 holds the run's lock.
                          .lock = is_first ? setting_.lock_fd : -1,
                          .snapshots = child.is_loader() ? -1 : setting_.snapshots_fd,
                          .environment = role.environment,
                          .python = role.python};
  for (const os::Fd& piece : ring_of(child).memory) {
    launch.ring.push_back(piece.get());
  }
  if (process_plan_->debug && is_first) {
    launch.wrapper = process_plan_->debugger;
    launch.terminal_group = ::getpgid(setting_.keeper);
  }
  start(child, launch, std::move(job), now, [&](const os::Launch& process) {
    return process_plan_->has_spares && !role.python.is_null()
               ? setting_.spares->launch(kind_of(*process_plan_, child.role, child.rank), process)
               : os::spawn(process);
  });
}

bool RankProcesses::replace_loader(std::uint64_t number, double now) {
  const std::uint64_t workers = process_plan_->loaders_per_rank;
  if (!own_.holds(number / workers)) {
    return false;
  }
  ChildProcess& child = all().at(own_.count + number - own_.first * workers);
  invariant(!child.alive, "only a dead loader is replaced");
  ring_of(child).slot_owners.take_back_from(child.number);
  launch(child, true, now);
  return true;
}

std::string RankProcesses::location(const ipc::ThreadStatus& thread_status) const {
  const ipc::Phase phase = thread_status.phase();
  std::string text;
  const std::size_t plugin = thread_status.plugin();
  const bool is_in_plugin = plugin > 0 && plugin <= process_plan_->plugin_names.size();
  const ipc::SampleId sample = thread_status.sample();
  if (phase == ipc::Phase::reading && is_in_plugin &&
      sample.set < process_plan_->sample_sources.size()) {
    const std::string& files = process_plan_->sample_sources[sample.set];
    text += sample.index == ipc::no_sample ? " a batch" : fmt::format(" sample {}", sample.index);
    if (const std::string name = thread_status.sample_name(); !name.empty()) {
      text += fmt::format(" ({})", name);
    } else if (!files.empty()) {
      text += " of " + files;
    }
  } else if (phase == ipc::Phase::training || phase == ipc::Phase::evaluating) {
    text += fmt::format(" after step {}", board().step.load());
  }
  return is_in_plugin ? text + " in " + process_plan_->plugin_names[plugin - 1] : text;
}

}  // namespace stoker::supervisor
