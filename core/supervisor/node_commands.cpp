// What a node does when it is told to.
#include <fmt/core.h>

#include <csignal>

#include "link/verdicts.hpp"
#include "os/network.hpp"
#include "os/signals.hpp"
#include "supervisor/node.hpp"
#include "supervisor/verdict.hpp"

namespace stoker::supervisor {

void Node::obey(const NodeCommand& command) {
  // Between two attempts, there are no processes for the other commands to act on.
  if (group_ || std::holds_alternative<command::Start>(command) ||
      std::holds_alternative<command::End>(command)) {
    std::visit([this](const auto& held) { run(held); }, command);
  }
}

void Node::run(const command::Start& start) {
  log_->attempt = start.attempt;
  log_->reports = 0;
  group_.emplace(*assignment_,
                 Group::Setting{log_->attempt, start.restarted,
                                log_->recorder != nullptr ? log_->recorder->lock_fd() : -1,
                                verdicts_.get(), surroundings_->keeper, start.recovery},
                 now());
  investigator_.emplace(*group_, assignment_->settings.runtime, *log_, clock_,
                        surroundings_->keeper);
  investigator_->set_bystanders(trackers_);
  looks_for_stalls_ = !assignment_->debug;
  group_->board().saves_requested = awaited_saves_.empty() ? 0 : 1;
  if (assignment_->placement.node == 0) {
    log_->record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
  }
  if (const Member* first = group_->rank(0);
      first != nullptr && assignment_->debug && assignment_->debugger.empty()) {
    log_->inform(fmt::format("debugging: {} has the terminal, and `gdb -p {}` attaches to it",
                             assignment_->settings.runtime.ranks > 1 ? "rank 0" : "the rank",
                             first->process.pid));
  }
  for (const Member& member : group_->members()) {
    log_->add_output(member.log_name(), "");
  }
  tell_view();
}

void Node::run(const command::End& /*end*/) {
  for (const pid_t stuck : surroundings_->reaper.end_descendants(
           trackers_ != nullptr ? trackers_->pids() : std::vector<pid_t>())) {
    log_->warn(
        fmt::format("process {} on {} is stuck in the kernel, and will end when that lets it go",
                    stuck, os::host_name()));
  }
  if (investigator_) {
    // What they sent before their end belongs to their attempt.
    for (Member& member : group_->members()) {
      member.alive = false;
      try {
        read_from(member, true);
      } catch (const Failure& garbled) {
        log_->warn(garbled.what());
      }
    }
    investigator_->close();
    tell_view();
  }
  investigator_.reset();
  group_.reset();
  tell_(event::Ended());
}

void Node::run(const command::Stop& stop) {
  group_->board().request_stop(stop.signal);
  // A frozen rank can still save.
  for (const Member& rank : group_->ranks()) {
    if (rank.alive && rank.stopped_by != 0 && rank.seat->crash_signal == 0) {
      ::kill(rank.process.pid, SIGCONT);
    }
  }
}

void Node::run(const command::Notify& notify) {
  if (group_->board().signals_heard.at(static_cast<std::size_t>(notify.signal)) == 0) {
    group_->board().hear(notify.signal);
  }
}

void Node::run(const command::Save& save) {
  link::Board& board = group_->board();
  board.hear(save.signal);
  awaited_saves_[save.signal] = board.step;
  ++board.saves_requested;
}

void Node::run(const command::Saved& saved) {
  link::Board& board = group_->board();
  std::erase_if(awaited_saves_, [&](const auto& awaited) {
    if (saved.step < awaited.second) {
      return false;
    }
    const auto signal = static_cast<std::size_t>(awaited.first);
    board.handlers_due.at(signal) = board.signals_heard.at(signal).load();
    board.announce();
    return true;
  });
}

void Node::run(const command::LogStacks& log) {
  link::Board& board = group_->board();
  board.hear(log.signal);
  investigator_->log_stacks(os::signal_name(log.signal));
  ++board.handlers_due.at(static_cast<std::size_t>(log.signal));
  board.announce();
}

void Node::run(const command::Decided& decided) {
  looks_for_stalls_ = false;
  group_->board().has_failed = decided.has_failed;
}

void Node::run(const command::BanSample& ban) {
  link::append_verdict(verdicts_, ban.sample, ban.reason);
  ++group_->board().verdicts;
}

void Node::run(const command::ReplaceLoader& replace) {
  if (group_->replace_loader(replace.loader, now())) {
    next_view_time_ = 0;
  }
}

void Node::run(const link::PeerAddresses& peers) {
  group_->rank(peers.rank)->process.channel->send<link::PeerAddresses>(peers);
}

void Node::run(const command::BlameRank& blame) {
  Member& rank = *group_->rank(blame.rank);
  investigator_->accuse_and_end(rank, blame.is_mismatch
                                          ? mismatch_of(*group_, rank, blame.verdict)
                                          : deadlock_of(*group_, rank, blame.verdict));
}

void Node::run(const command::ExplainLateness& explain) {
  investigator_->explain_lateness(
      explain.what, [this](const IncidentDetails& details) { tell_(event::Late{details}); });
}

void Node::run(const command::TakeStacks& take) {
  investigator_->take_stacks([this, id = take.id](const std::string& text) {
    tell_(event::Stacks{id, text});
  });
}

void Node::run(const command::Pace& pace) {
  investigator_->set_fewest_collectives(pace.fewest_collectives, pace.fewest_own);
}

void Node::run(const command::RecordReadings& readings) {
  const unsigned node = assignment_->placement.node;
  Value values = node == 0 ? readings.speeds : Value::table();
  const Value own = investigator_->readings();
  for (const auto& [name, value] : own.entries()) {
    values.set(node == 0 ? "system/" + name : fmt::format("system/node{}_{}", node, name), value);
  }
  log_->record(Value::table({{"type", "readings"}, {"step", readings.step}, {"values", values}}));
}

}  // namespace stoker::supervisor
