#include "supervisor/nodes/node.hpp"

#include <algorithm>

#include "foundation/base/overloaded.hpp"
#include "ipc/scalars.hpp"
#include "supervisor/nodes/node_status.hpp"
#include "supervisor/output/live_status.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {
namespace {

constexpr double node_tick_seconds = 0.1;

bool is_shutting_down(const ChildProcess& child) {
  const ipc::Phase phase = child.status->main.phase();
  return child.alive && child.stopped_by == 0 && phase != ipc::Phase::starting &&
         phase != ipc::Phase::reading;
}

}  // namespace

Node::Node(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
           Report report)
    : context_(&context),
      process_plan_(&process_plan),
      log_(&log),
      trackers_(trackers),
      report_(std::move(report)),
      clock_(node_tick_seconds),
      banned_samples_(os::make_shared_memory("stoker-banned-samples")) {
  const config::RuntimeSettings& runtime = process_plan.runtime;
  context.outlive_keeper(true);
  context.heartbeat.begin(
      "watching the run",
      {process_plan.debug ? 0 : process_plan.silence_seconds(),
       std::max(runtime.stop_grace_seconds, ProcessPlan::least_silence_seconds)});
}

void Node::wait_for_events(std::vector<pollfd> others, bool others_have_unread) {
  std::vector<pollfd> wanted = std::move(others);
  wanted.push_back({context_->signals.fd().get(), POLLIN, 0});
  bool hurries = log_->is_full() || others_have_unread;
  if (!log_->is_full()) {
    hurries = (children_ && children_->add_descriptors(wanted)) || hurries;
    hurries = (trackers_ != nullptr && trackers_->add_descriptors(wanted)) || hurries;
  }
  ::poll(wanted.data(), wanted.size(), hurries ? 1 : static_cast<int>(node_tick_seconds * 1000));
  clock_.tick();
  context_->heartbeat.beat();
}

void Node::process_events() {
  if (!children_) {
    return;
  }
  for (ChildProcess& child : children_->all()) {
    read_from(child, false);
  }
  while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
    monitor_->on_pause(*pause);
    if (trackers_ != nullptr) {
      trackers_->on_pause(*pause);
    }
  }
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    handle_exit(*exit);
  }
  watch();
  if (now() >= next_status_time_) {
    report_status();
  }
}

void Node::report_fault(const Incident& incident, std::optional<IncidentDetails> details) {
  report_(event::ProcessFailed{incident.fault, incident.sample_fault, std::move(details)});
  next_status_time_ = 0;
}

void Node::report_status() {
  next_status_time_ = now() + node_tick_seconds;
  const std::vector<ChildProcess>& all = children_->all();
  const ipc::Board& board = children_->board();
  NodeStatus status{
      suspicion_of(likeliest_suspect(*children_)),
      std::ranges::any_of(all, is_shutting_down),
      monitor_->quiet_seconds(),
      all.front().status->main.phase() != ipc::Phase::starting,
      board.step,
      board.epoch,
      board.has_stepped,
      processes_of(*children_, process_plan_->placement.node > 0 ? context_->keeper : 0),
      process_plan_->placement.nodes > 1 ? monitor_->activities() : ""};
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
  report_(status);
}

void Node::handle_exit(const os::Exit& exit) {
  ChildProcess* child = children_->find(exit.pid);
  if (child == nullptr) {
    monitor_->on_other_exit(exit.pid);
    if (trackers_ != nullptr) {
      trackers_->on_exit(exit);
    }
    return;
  }
  RankProcesses::kill_helpers_of(*child);
  child->alive = false;
  next_status_time_ = 0;
  read_from(*child, true);
  // The exit code of a child that was done is ignored: many signal handlers end with exit(1).
  const bool was_done =
      child->has_reported || (child->is_loader() && children_->is_dismissed(*child));
  if (child->incident || !was_done || exit.signal != 0) {
    const Incident incident = monitor_->explain_death(*child, exit);
    report_fault(incident, monitor_->details_of(*child, incident));
  }
  if (!child->is_loader()) {
    if (was_done) {
      children_->dismiss_loaders_of(*child);
    }
    report_(ipc::PartWritten{child->rank, 0, child->label() + " has ended"});
  }
}

void Node::read_from(ChildProcess& child, bool to_the_end) {
  ProcessSet::read_from(child, *log_, to_the_end,
                        [&](const ipc::ChildMessage& message) { handle_message(child, message); });
}

void Node::handle_message(ChildProcess& child, const ipc::ChildMessage& message) {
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
  std::visit(Overloaded{on_failure, on_scalars, on_finished,
                        [&](const ipc::JournalRecord& record) { log_->record(record.body); },
                        [&](ipc::SyncJournal) { log_->recorder->sync_for(child.process.channel); },
                        [&](const ipc::ProgressRecord& progress) { report_(progress); },
                        [&](const ipc::PartWritten& part) { report_(part); },
                        [&](const ipc::AwaitParts& request) { report_(request); },
                        [&](const ipc::CheckpointSaved& saved) { report_(saved); },
                        [&](const ipc::ListeningAt& listening) { report_(listening); },
                        [&](ipc::RebuildRanks rebuild) { report_(rebuild); },
                        [](const ipc::FromTracker auto&) { ipc::throw_garbled(); },
                        [](const ipc::FromProbe auto&) { ipc::throw_garbled(); }},
             message);
}

void Node::watch() {
  if (looks_for_stalls_) {
    if (const std::optional<std::string> diagnosis = monitor_->look_for_stalls()) {
      report_(event::FolderHangs{*diagnosis});
    }
  }
  monitor_->end_the_blamed([this](ChildProcess& child) {
    report_fault(*child.incident, monitor_->details_of(child, *child.incident));
  });
  monitor_->advance();
}

}  // namespace stoker::supervisor
