#include "supervisor/group.hpp"

#include <fmt/core.h>

#include <csignal>

namespace stoker::supervisor {

Group::Group(const Assignment& assignment, std::uint64_t attempt, int lock_fd)
    : settings_(&assignment.settings) {
  Value job = assignment.job;
  job.set("attempt", attempt);
  const os::Fd shared_job = link::share_job(job);
  link::ChildLaunch launch{.role = "",
                           .job = shared_job.get(),
                           .board = board_.fd().get(),
                           .cache = assignment.cache.get()};
  std::vector<os::Fd> ring;
  for (std::uint64_t piece = 0; piece <= assignment.ring_slots; ++piece) {
    launch.ring.push_back(ring.emplace_back(os::make_shared_memory("stoker-ring")).get());
  }

  const auto start = [&](const char* role, unsigned number, unsigned threads,
                         const link::Post& post) {
    os::FdPair output = os::make_pipe();
    os::set_non_blocking(output.near);
    launch.role = role;
    launch.number = number;
    launch.threads = threads;
    launch.output = output.far.get();
    members_.push_back({role, number, link::launch_child(launch), std::move(output.near), &post});
  };
  // Only the rank writes to the run's folder, so only it must keep the next run out.
  launch.lock = lock_fd;
  start("rank", 0, settings_->runtime.threads, board_->rank);
  launch.lock = -1;
  for (unsigned number = 0; number < settings_->workers; ++number) {
    start("loader", number, 1, board_->loaders.at(number));
  }
}

std::string Group::describe(const Member& member, const link::Post& post) const {
  const link::Phase phase = post.phase();
  std::string doing(link::phase_name(phase));
  if (phase == link::Phase::reading && post.set() < settings_->sets.size()) {
    const config::PluginUse& use = settings_->sets[post.set()].use;
    doing += fmt::format(" sample {} of {} (plugin {})", post.sample(), use.table, use.plugin);
  } else if (phase == link::Phase::training || phase == link::Phase::evaluating) {
    doing += fmt::format(" after step {}", board_->step.load());
  }
  return fmt::format("{} {} (pid {}), while {},", member.role, member.number, member.process.pid,
                     doing);
}

void Group::kill() const {
  for (const Member& member : members_) {
    if (member.alive) {
      ::kill(member.process.pid, SIGKILL);
    }
  }
}

}  // namespace stoker::supervisor
