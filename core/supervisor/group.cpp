#include "supervisor/group.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"

namespace stoker::supervisor {

Group::Group(const Assignment& assignment, std::uint64_t attempt, bool restarted, int lock_fd)
    : settings_(&assignment.settings),
      watchdog_(settings_->runtime.hang_seconds, settings_->runtime.setup_seconds) {
  Value job = assignment.job;
  job.set("attempt", attempt);
  job.set("restarted", restarted);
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

std::optional<Group::Hang> Group::find_hang(double now) {
  std::vector<Watchdog::Sighting> sightings;
  sightings.reserve(members_.size() + 1);
  for (const Member& member : members_) {
    sightings.push_back(
        {member.alive ? member.post->phase() : link::Phase::idle, member.post->progress()});
  }
  // The rank's saving thread comes last. Until its first job it has nothing to get on with.
  const link::Post& saver = board_->saver;
  sightings.push_back({saver.phase() == link::Phase::starting ? link::Phase::idle : saver.phase(),
                       saver.progress()});
  const std::optional<Watchdog::Stall> stall = watchdog_.observe(sightings, now);
  if (!stall) {
    return std::nullopt;
  }
  const bool in_saver = stall->culprit == members_.size();
  const Member& member = members_[in_saver ? 0 : stall->culprit.value_or(0)];
  const config::RuntimeSettings& runtime = settings_->runtime;
  return Hang{
      fmt::format("{} made no progress for {} ({})",
                  stall->culprit ? describe(member, in_saver ? saver : *member.post)
                                 : "the run, all of whose processes were waiting,",
                  exact_duration(stall->in_setup ? runtime.setup_seconds : runtime.hang_seconds),
                  stall->in_setup ? "runtime.setup_timeout" : "runtime.hang_timeout"),
      member.is_loader()};
}

std::string Group::names_of_living() const {
  std::vector<std::string> names;
  for (const Member& member : members_) {
    if (member.alive) {
      names.push_back(fmt::format("{} {}", member.role, member.number));
    }
  }
  return join(names, ", ");
}

void Group::kill() const {
  for (const Member& member : members_) {
    if (member.alive) {
      ::kill(member.process.pid, SIGKILL);
    }
  }
}

}  // namespace stoker::supervisor
