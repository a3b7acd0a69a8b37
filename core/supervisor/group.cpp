#include "supervisor/group.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "os/signals.hpp"

namespace stoker::supervisor {
namespace {

std::vector<os::Fd> make_ring_memory(std::uint64_t slots) {
  std::vector<os::Fd> pieces(slots + 1);
  std::ranges::generate(pieces, [] { return os::make_shared_memory("stoker-ring"); });
  return pieces;
}

}  // namespace

Group::Group(const Assignment& assignment, Setting setting, double now)
    : assignment_(&assignment),
      setting_(setting),
      board_(std::size_t{1} + assignment.settings.workers),
      ring_(make_ring_memory(assignment.ring_slots)),
      handover_(ring_.front(), assignment.ring_slots) {
  for (const int signal : os::request_signals()) {
    if (assignment.settings.runtime.action_of(signal) == config::SignalAction::stop) {
      board_->stopping_signals |= 1U << static_cast<unsigned>(signal);
    }
  }
  members_.push_back({"rank", 0, 0});
  for (unsigned number = 0; number < assignment.settings.workers; ++number) {
    members_.push_back({"loader", number, std::size_t{1} + number});
  }
  for (Member& member : members_) {
    start(member, setting.restarted, now);
  }
}

void Group::start(Member& member, bool restarted, double now) {
  Value job = assignment_->job;
  job.set("attempt", setting_.attempt);
  job.set("restarted", restarted);
  const os::Fd shared_job = link::share_job(job);
  os::FdPair output = os::make_pipe();
  os::set_non_blocking(output.near);
  link::ChildLaunch launch{
      .role = member.role,
      .number = member.number,
      .threads = member.is_loader() ? 1 : assignment_->settings.runtime.threads,
      .output = output.far.get(),
      .job = shared_job.get(),
      .board = board_.fd().get(),
      .cache = assignment_->cache.get(),
      .verdicts = setting_.verdicts_fd,
      // Only the rank writes to the run's folder, so only it must keep the next run out.
      .lock = member.is_loader() ? -1 : setting_.lock_fd,
      .wrapper = assignment_->debugger};
  for (const os::Fd& piece : ring_) {
    launch.ring.push_back(piece.get());
  }
  if (assignment_->debug) {
    launch.terminal_group = ::getpgid(setting_.keeper);
  }
  member = {.role = member.role,
            .number = member.number,
            .seat_number = member.seat_number,
            .seat = &board_.seat(member.seat_number),
            .process = link::launch_child(launch),
            .output = std::move(output.near),
            .start_time = now};
}

Member* Group::find(pid_t pid) {
  const auto found = std::ranges::find_if(
      members_, [&](const Member& each) { return each.alive && each.process.pid == pid; });
  return found != members_.end() ? &*found : nullptr;
}

void Group::replace_loader(unsigned number, double now) {
  Member& member = members_.at(std::size_t{1} + number);
  invariant(!member.alive, "only a dead loader is replaced");
  handover_.take_back_from(number);
  board_.clear_seat(member.seat_number);
  start(member, true, now);
}

void Group::kill(const Member& member) {
  ::kill(member.process.pid, SIGKILL);
  kill_helpers_of(member);
}

void Group::kill_helpers_of(const Member& member) { ::kill(-member.process.pid, SIGKILL); }

std::string Group::activity(const link::Post& post) const {
  return std::string(link::phase_name(post.phase())) + whereabouts(post);
}

std::string Group::whereabouts(const link::Post& post) const {
  const link::Phase phase = post.phase();
  std::string text;
  const config::PluginUse* use = assignment_->settings.use(post.plugin());
  const link::SampleId sample = post.sample();
  if (phase == link::Phase::reading && use != nullptr && sample.set < assignment_->sources.size()) {
    const std::string& files = assignment_->sources[sample.set];
    text += fmt::format(" sample {}{}", sample.index, files.empty() ? "" : " of " + files);
  } else if (phase == link::Phase::training || phase == link::Phase::evaluating) {
    text += fmt::format(" after step {}", board_->step.load());
  }
  return use != nullptr ? fmt::format("{} in {} (plugin {})", text, use->table, use->plugin) : text;
}

}  // namespace stoker::supervisor
