#include "supervisor/node.hpp"

#include <algorithm>
#include <span>

#include "base/overloaded.hpp"
#include "link/scalars.hpp"
#include "supervisor/live_status.hpp"
#include "supervisor/verdict.hpp"
#include "supervisor/view.hpp"

namespace stoker::supervisor {
namespace {

constexpr double node_tick_seconds = 0.1;

bool is_shutting_down(const Member& member) {
  const link::Phase phase = member.seat->main.phase();
  return member.alive && member.stopped_by == 0 && phase != link::Phase::starting &&
         phase != link::Phase::reading;
}

}  // namespace

Node::Node(Surroundings& surroundings, const Assignment& assignment, Log& log, Trackers* trackers,
           Tell tell)
    : surroundings_(&surroundings),
      assignment_(&assignment),
      log_(&log),
      trackers_(trackers),
      tell_(std::move(tell)),
      clock_(node_tick_seconds),
      verdicts_(os::make_shared_memory("stoker-verdicts")) {
  const config::RuntimeSettings& runtime = assignment.settings.runtime;
  surroundings.outlive_keeper(true);
  surroundings.pulse.begin("watching the run", {assignment.debug ? 0 : assignment.silence_seconds(),
                                                std::max(runtime.stop_grace_seconds,
                                                         Assignment::least_patience_seconds)});
}

void Node::wait_for_events(std::vector<pollfd> others, bool others_have_unread) {
  std::vector<pollfd> wanted = std::move(others);
  wanted.push_back({surroundings_->signals.fd().get(), POLLIN, 0});
  bool hurries = log_->is_full() || others_have_unread;
  if (!log_->is_full()) {
    hurries = (group_ && group_->add_descriptors(wanted)) || hurries;
    hurries = (trackers_ != nullptr && trackers_->add_descriptors(wanted)) || hurries;
  }
  ::poll(wanted.data(), wanted.size(), hurries ? 1 : static_cast<int>(node_tick_seconds * 1000));
  clock_.tick();
  surroundings_->pulse.beat();
}

void Node::attend() {
  if (!group_) {
    return;
  }
  for (Member& member : group_->members()) {
    read_from(member, false);
  }
  while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
    investigator_->on_pause(*pause);
    if (trackers_ != nullptr) {
      trackers_->on_pause(*pause);
    }
  }
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    handle_exit(*exit);
  }
  watch();
  if (now() >= next_view_time_) {
    tell_view();
  }
}

void Node::tell_trouble(const Incident& incident, std::optional<IncidentDetails> details) {
  tell_(event::ProcessFailed{incident.trouble, incident.sample_fault, std::move(details)});
  next_view_time_ = 0;
}

void Node::tell_view() {
  next_view_time_ = now() + node_tick_seconds;
  const std::vector<Member>& members = group_->members();
  const link::Board& board = group_->board();
  View view{suspicion_of(likeliest_suspect(*group_)),
            std::ranges::any_of(members, is_shutting_down),
            investigator_->quiet_seconds(),
            members.front().seat->main.phase() != link::Phase::starting,
            board.step,
            board.epoch,
            board.has_stepped,
            processes_of(*group_, assignment_->placement.node > 0 ? surroundings_->keeper : 0),
            assignment_->placement.nodes > 1 ? investigator_->scene() : ""};
  view.fewest_own_collectives = UINT64_MAX >> 1U;
  for (const Member& rank : group_->ranks()) {
    // One that is stopped holds the others up wherever it stands.
    view.fewest_own_collectives = std::min(
        view.fewest_own_collectives, rank.stopped_by != 0 ? 0 : rank.seat->own_collectives.load());
    std::vector<link::Collective> latest = rank.seat->collectives.latest();
    // Ranks that differ come to a halt, and only then does the distant past matter.
    const std::uint64_t issued = latest.empty() ? 0 : latest.back().number;
    if (std::exchange(told_collectives_[rank.number], issued) != issued &&
        latest.size() > link::shown_collectives) {
      latest.erase(latest.begin(), latest.end() - link::shown_collectives);
    }
    view.histories.push_back({rank.number, std::move(latest)});
  }
  tell_(view);
}

void Node::handle_exit(const os::Exit& exit) {
  Member* member = group_->find(exit.pid);
  if (member == nullptr) {
    investigator_->on_other_exit(exit.pid);
    if (trackers_ != nullptr) {
      trackers_->on_exit(exit);
    }
    return;
  }
  Group::kill_helpers_of(*member);
  member->alive = false;
  next_view_time_ = 0;
  read_from(*member, true);
  // Its status doesn't matter then: many a signal handler ends with exit(1).
  const bool was_done =
      member->has_reported || (member->is_loader() && group_->is_dismissed(*member));
  if (member->incident || !was_done || exit.signal != 0) {
    const Incident incident = investigator_->explain_death(*member, exit);
    tell_trouble(incident, investigator_->dossier_on(*member, incident));
  }
}

void Node::read_from(Member& member, bool to_the_end) {
  Crew::read_from(member, *log_, to_the_end,
                  [&](const link::ChildMessage& message) { handle_message(member, message); });
}

void Node::handle_message(Member& member, const link::ChildMessage& message) {
  const auto on_failure = [&](const Failure& failure) {
    member.has_reported = true;
    if (failure.kind() == Failure::Kind::transient) {
      investigator_->on_error(member, failure);
    } else {
      tell_trouble(error_of(*group_, member, failure), std::nullopt);
    }
  };
  const auto on_scalars = [&](const link::LoggedScalars& scalars) {
    for (const Value& step : link::unpack_scalars(scalars.packed)) {
      log_->record(Value::table({{"type", member.is_loader() ? "readings" : "metrics"},
                                 {"time", scalars.time},
                                 {"step", step["step"]},
                                 {"values", step["values"]}}));
    }
  };
  const auto on_finished = [&](const link::Finished& finished) {
    member.has_reported = true;
    if (member.rank == 0) {
      tell_(finished);
    }
  };
  std::visit(
      Overloaded{on_failure, on_scalars, on_finished,
                 [&](const link::JournalRecord& record) { log_->record(record.body); },
                 [&](link::SyncJournal) { log_->recorder->sync_for(member.process.channel); },
                 [&](const link::ProgressRecord& progress) { tell_(progress); },
                 [&](const link::CheckpointSaved& saved) { tell_(saved); },
                 [&](const link::ListeningAt& listening) { tell_(listening); },
                 [&](link::RebuildRanks rebuild) { tell_(rebuild); },
                 [](const auto& /*from_another_role*/) { link::throw_garbled(); }},
      message);
}

void Node::watch() {
  if (looks_for_stalls_) {
    if (const std::optional<std::string> verdict = investigator_->look_for_stalls()) {
      tell_(event::FolderHangs{*verdict});
    }
  }
  investigator_->end_the_accused([this](Member& member) {
    tell_trouble(*member.incident, investigator_->dossier_on(member, *member.incident));
  });
  investigator_->advance();
}

}  // namespace stoker::supervisor
