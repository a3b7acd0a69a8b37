#include <fmt/core.h>

#include <csignal>

#include "foundation/os/network.hpp"
#include "foundation/os/signals.hpp"
#include "ipc/banned_samples.hpp"
#include "supervisor/nodes/node.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {

void Node::execute(const NodeCommand& command) {
  // Between two attempts, there are no processes for the other commands to act on.
  if (children_ || std::holds_alternative<command::Start>(command) ||
      std::holds_alternative<command::End>(command)) {
    std::visit([this](const auto& held) { run(held); }, command);
  }
}

void Node::run(const command::Start& start) {
  log_->attempt = start.attempt;
  log_->reports = 0;
  children_.emplace(
      *process_plan_,
      RankProcesses::Setting{log_->attempt, start.restarted,
                             log_->recorder != nullptr ? log_->recorder->lock_fd() : -1,
                             banned_samples_.get(), context_->keeper, start.recovery},
      now());
  monitor_.emplace(*children_, process_plan_->runtime, *log_, clock_, context_->keeper, trackers_);
  looks_for_stalls_ = !process_plan_->debug;
  children_->board().saves_requested = awaited_saves_.empty() ? 0 : 1;
  if (process_plan_->placement.node == 0) {
    log_->record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
  }
  if (const ChildProcess* first = children_->rank(0);
      first != nullptr && process_plan_->debug && process_plan_->debugger.empty()) {
    log_->inform(fmt::format("debugging: {} has the terminal, and `gdb -p {}` attaches to it",
                             process_plan_->runtime.ranks > 1 ? "rank 0" : "the rank",
                             first->process.pid));
  }
  for (const ChildProcess& child : children_->all()) {
    log_->add_output(child.log_name(), "");
  }
  report_status();
}

void Node::run(const command::End& /*end*/) {
  for (const pid_t stuck : context_->reaper.end_descendants(
           trackers_ != nullptr ? trackers_->pids() : std::vector<pid_t>())) {
    log_->warn(
        fmt::format("process {} on {} is stuck in the kernel, and will end when that lets it go",
                    stuck, os::host_name()));
  }
  if (monitor_) {
    // Messages that the children sent before they ended still belong to this attempt.
    for (ChildProcess& child : children_->all()) {
      child.alive = false;
      try {
        read_from(child, true);
      } catch (const Failure& garbled) {
        log_->warn(garbled.what());
      }
    }
    monitor_->close();
    report_status();
  }
  monitor_.reset();
  children_.reset();
  report_(event::Ended());
}

void Node::run(const command::Stop& stop) {
  children_->board().request_stop(stop.signal);
  // A rank that was stopped by a signal can still save once it is continued.
  for (const ChildProcess& rank : children_->ranks()) {
    if (rank.alive && rank.stopped_by != 0 && rank.status->crash_signal == 0) {
      ::kill(rank.process.pid, SIGCONT);
    }
  }
}

void Node::run(const command::Notify& notify) {
  if (children_->board().signals_received.at(static_cast<std::size_t>(notify.signal)) == 0) {
    children_->board().note_signal(notify.signal);
  }
}

void Node::run(const command::Save& save) {
  ipc::Board& board = children_->board();
  board.note_signal(save.signal);
  awaited_saves_[save.signal] = board.step;
  ++board.saves_requested;
}

void Node::run(const command::Saved& saved) {
  ipc::Board& board = children_->board();
  std::erase_if(awaited_saves_, [&](const auto& awaited) {
    if (saved.step < awaited.second) {
      return false;
    }
    const auto signal = static_cast<std::size_t>(awaited.first);
    board.handlers_due.at(signal) = board.signals_received.at(signal).load();
    board.announce();
    return true;
  });
}

void Node::run(const command::LogStacks& log) {
  ipc::Board& board = children_->board();
  board.note_signal(log.signal);
  monitor_->log_stacks(os::signal_name(log.signal));
  ++board.handlers_due.at(static_cast<std::size_t>(log.signal));
  board.announce();
}

void Node::run(const command::Decided& decided) {
  looks_for_stalls_ = false;
  children_->board().has_failed = decided.has_failed;
}

void Node::run(const command::BanSample& ban) {
  ipc::ban_sample(banned_samples_, ban.sample, ban.reason);
  ++children_->board().banned_samples;
}

void Node::run(const command::ReplaceLoader& replace) {
  if (children_->replace_loader(replace.loader, now())) {
    next_status_time_ = 0;
  }
}

void Node::run(const ipc::PeerAddresses& peers) {
  children_->rank(peers.rank)->process.channel->send<ipc::PeerAddresses>(peers);
}

void Node::run(const ipc::PartsDone& done) {
  children_->rank(0)->process.channel->send<ipc::PartsDone>(done);
}

void Node::run(const command::BlameRank& blame) {
  ChildProcess& rank = *children_->rank(blame.rank);
  const Failure diagnosis(blame.is_mismatch ? Failure::Kind::permanent : Failure::Kind::transient,
                          blame.diagnosis);
  monitor_->blame_and_end(
      rank, incident_of(*children_, rank, blame.is_mismatch ? "mismatch" : "hang", diagnosis));
}

void Node::run(const command::ExplainLateness& explain) {
  monitor_->explain_lateness(
      explain.what, [this](const IncidentDetails& details) { report_(event::Late{details}); });
}

void Node::run(const command::TakeStacks& take) {
  monitor_->take_stacks([this, id = take.id](const std::string& text) {
    report_(event::Stacks{id, text});
  });
}

void Node::run(const command::CollectiveCounts& pace) {
  monitor_->set_fewest_collectives(pace.fewest_collectives, pace.fewest_own);
}

void Node::run(const command::RecordReadings& readings) {
  const unsigned node = process_plan_->placement.node;
  Value values = node == 0 ? readings.speeds : Value::table();
  const Value own = monitor_->readings();
  for (const auto& [name, value] : own.entries()) {
    values.set(node == 0 ? "system/" + name : fmt::format("system/node{}_{}", node, name), value);
  }
  log_->record(Value::table({{"type", "readings"}, {"step", readings.step}, {"values", values}}));
}

}  // namespace stoker::supervisor
