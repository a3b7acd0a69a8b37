#include "supervisor/nodes/loop_node.hpp"

#include <algorithm>

#include "foundation/base/overloaded.hpp"
#include "ipc/scalars.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {
namespace {

bool is_shutting_down(const ChildProcess& child) {
  const ipc::Phase phase = child.status->main.phase();
  return child.alive && child.stopped_by == 0 && phase != ipc::Phase::starting &&
         phase != ipc::Phase::reading;
}

}  // namespace

ProcessSet& LoopNode::start_processes(const command::Start& start) {
  children_.emplace(
      *process_plan_,
      RankProcesses::Setting{start.attempt, start.restarted,
                             log_->recorder != nullptr ? log_->recorder->lock_fd() : -1,
                             banned_samples_.get(), context_->keeper, start.recovery,
                             snapshots_->get(), most_snapshot_bytes_, &context_->spares},
      now());
  children_->board().saves_requested = awaited_saves_.empty() ? 0 : 1;
  return *children_;
}

void LoopNode::read(bool to_the_end) {
  for (ChildProcess& child : children_->all()) {
    try {
      read_from(child, to_the_end);
    } catch (const Failure& garbled) {
      if (!to_the_end) {
        throw;
      }
      log_->warn(garbled.what());
    }
  }
}

void LoopNode::report_fault(const Incident& incident, std::optional<IncidentDetails> details) {
  report_(event::ProcessFailed{incident.fault, incident.sample_fault, std::move(details)});
  report_status_soon();
}

void LoopNode::describe_in(NodeStatus& status) {
  const std::vector<ChildProcess>& all = children_->all();
  status.suspect = suspicion_of(likeliest_suspect(*children_));
  status.is_shutting_down = std::ranges::any_of(all, is_shutting_down);
  status.quiet_seconds = monitor_->quiet_seconds();
  status.knows_step = all.front().status->main.phase() != ipc::Phase::starting;
  status.stall = monitor_->stall();
  status.fewest_own_collectives = UINT64_MAX >> 1U;
  for (const ChildProcess& rank : children_->ranks()) {
    // A stopped rank holds up the others, however many collectives it has issued.
    status.fewest_own_collectives =
        std::min(status.fewest_own_collectives,
                 rank.stopped_by != 0 ? 0 : rank.status->own_collectives.load());
    std::vector<ipc::Collective> latest = rank.status->collectives.latest();
    // Ranks whose collectives differ come to a halt, and only then is the long history needed.
    const std::uint64_t issued = latest.empty() ? 0 : latest.back().number;
    if (std::exchange(reported_collectives_[rank.number], issued) != issued &&
        latest.size() > ipc::shown_collectives) {
      latest.erase(latest.begin(), latest.end() - ipc::shown_collectives);
    }
    status.histories.push_back({rank.number, std::move(latest)});
  }
}

void LoopNode::handle_exit(ChildProcess& child, const os::Exit& exit) {
  RankProcesses::kill_helpers_of(child);
  child.alive = false;
  report_status_soon();
  read_from(child, true);
  // The exit code of a child that was done is ignored: many signal handlers end with exit(1).
  const bool was_done = child.has_reported || (child.is_loader() && children_->is_dismissed(child));
  if (child.incident || !was_done || exit.signal != 0) {
    const Incident incident = monitor_->explain_death(child, exit);
    report_fault(incident, monitor_->details_of(child, incident));
  }
  if (!child.is_loader()) {
    if (was_done) {
      children_->dismiss_loaders_of(child);
    }
    report_(ipc::PartWritten{child.rank, 0, child.label() + " has ended"});
  }
}

void LoopNode::read_from(ChildProcess& child, bool to_the_end) {
  ProcessSet::read_from(child, *log_, to_the_end,
                        [&](const ipc::ChildMessage& message) { handle_message(child, message); });
}

void LoopNode::handle_message(ChildProcess& child, const ipc::ChildMessage& message) {
  const auto on_failure = [&](const Failure& failure) {
    child.has_reported = true;
    if (failure.kind() == Failure::Kind::transient) {
      monitor_->on_error(child, failure);
    } else {
      report_fault(error_of(*children_, child, failure), std::nullopt);
    }
  };
  const auto on_scalars = [&](const ipc::LoggedScalars& scalars) {
    for (const Value& step : ipc::unpack_scalars(scalars.packed)) {
      log_->record(Value::table({{"type", child.is_loader() ? "readings" : "metrics"},
                                 {"time", scalars.time},
                                 {"step", step["step"]},
                                 {"values", step["values"]}}));
    }
  };
  const auto on_finished = [&](const ipc::Finished& finished) {
    child.has_reported = true;
    if (child.rank == 0) {
      report_(finished);
    }
  };
  const auto on_sync = [&](ipc::SyncJournal) {
    log_->recorder->after_sync([asker = child.process.channel, seq = log_->recorder->last_seq()] {
      asker->send<ipc::JournalSynced>({seq});
    });
  };
  std::visit(Overloaded{on_failure, on_scalars, on_finished,
                        [&](const ipc::JournalRecord& record) { log_->record(record.body); },
                        on_sync, [&](const ipc::ProgressRecord& progress) { report_(progress); },
                        [&](const ipc::PartWritten& part) { report_(part); },
                        [&](const ipc::AwaitParts& request) { report_(request); },
                        [&](const ipc::CheckpointSaved& saved) { report_(saved); },
                        [&](const ipc::SnapshotTaken& part) { report_(part); },
                        [&](const ipc::ListeningAt& listening) { report_(listening); },
                        [&](ipc::RebuildRanks rebuild) { report_(rebuild); },
                        [](const ipc::FromTracker auto&) { ipc::throw_garbled(); },
                        [](const ipc::FromProbe auto&) { ipc::throw_garbled(); }},
             message);
}

void LoopNode::watch() {
  monitor_->end_the_blamed([this](ChildProcess& child) {
    report_fault(*child.incident, monitor_->details_of(child, *child.incident));
  });
}

}  // namespace stoker::supervisor
