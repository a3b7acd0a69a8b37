#include "supervisor/group.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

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
    : Crew(std::size_t{1} + assignment.settings.workers),
      assignment_(&assignment),
      setting_(setting),

      ring_(make_ring_memory(assignment.ring_slots)),
      handover_(ring_.front(), assignment.ring_slots) {
  for (const int signal : os::request_signals()) {
    if (assignment.settings.runtime.action_of(signal) == config::SignalAction::stop) {
      board().stopping_signals |= 1U << static_cast<unsigned>(signal);
    }
  }
  members().push_back({"rank", 0, 0});
  for (unsigned number = 0; number < assignment.settings.workers; ++number) {
    members().push_back({"loader", number, std::size_t{1} + number});
  }
  for (Member& member : members()) {
    launch(member, setting.restarted, now);
  }
}

void Group::launch(Member& member, bool restarted, double now) {
  Value job = assignment_->job;
  job.set("attempt", setting_.attempt);
  job.set("restarted", restarted);
  link::ChildLaunch child{
      .threads = member.is_loader() ? 1 : assignment_->settings.runtime.threads,
      .cache = assignment_->cache.get(),
      .verdicts = setting_.verdicts_fd,
      // Only the rank writes to the run's folder, so only it must keep the next run out.
      .lock = member.is_loader() ? -1 : setting_.lock_fd,
      .wrapper = assignment_->debugger};
  for (const os::Fd& piece : ring_) {
    child.ring.push_back(piece.get());
  }
  if (assignment_->debug) {
    child.terminal_group = ::getpgid(setting_.keeper);
  }
  start(member, child, job, now);
}

void Group::replace_loader(unsigned number, double now) {
  Member& member = members().at(std::size_t{1} + number);
  invariant(!member.alive, "only a dead loader is replaced");
  handover_.take_back_from(number);

  launch(member, true, now);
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
    text += fmt::format(" after step {}", board().step.load());
  }
  return use != nullptr ? fmt::format("{} in {} (plugin {})", text, use->table, use->plugin) : text;
}

}  // namespace stoker::supervisor
