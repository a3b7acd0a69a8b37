#include <csignal>

#include "ipc/banned_samples.hpp"
#include "supervisor/nodes/loop_node.hpp"
#include "supervisor/watching/diagnosis.hpp"

namespace stoker::supervisor {

void LoopNode::run(const command::Stop& stop) {
  children_->board().request_stop(stop.signal);
  // A rank that was stopped by a signal can still save once it is continued.
  for (const ChildProcess& rank : children_->ranks()) {
    if (rank.alive && rank.stopped_by != 0 && rank.status->crash_signal == 0) {
      ::kill(rank.process.pid, SIGCONT);
    }
  }
}

void LoopNode::run(const command::Notify& notify) {
  if (children_->board().signals_received.at(static_cast<std::size_t>(notify.signal)) == 0) {
    children_->board().note_signal(notify.signal);
  }
}

void LoopNode::run(const command::Save& save) {
  ipc::Board& board = children_->board();
  if (save.signal != 0) {
    board.note_signal(save.signal);
    awaited_saves_[save.signal] = board.step;
  }
  ++board.saves_requested;
}

void LoopNode::run(const command::TakeSnapshot& take) {
  children_->board().snapshot_request = take.number;
}

void LoopNode::run(const command::Saved& saved) {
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

void LoopNode::run(const command::BanSample& ban) {
  ipc::ban_sample(banned_samples_, ban.sample, ban.reason);
  ++children_->board().banned_samples;
}

void LoopNode::run(const command::ReplaceLoader& replace) {
  if (children_->replace_loader(replace.loader, now())) {
    context_->spares.pause_until(now() + 1);
    report_status_soon();
  }
}

void LoopNode::run(const ipc::PeerAddresses& peers) {
  children_->rank(peers.rank)->process.channel->send<ipc::PeerAddresses>(peers);
}

void LoopNode::run(const ipc::PartsDone& done) {
  children_->rank(0)->process.channel->send<ipc::PartsDone>(done);
}

void LoopNode::run(const command::BlameRank& blame) {
  ChildProcess& rank = *children_->rank(blame.rank);
  const Failure diagnosis(blame.is_mismatch ? Failure::Kind::permanent : Failure::Kind::transient,
                          blame.diagnosis);
  monitor_->blame_and_end(
      rank, incident_of(*children_, rank, blame.is_mismatch ? "mismatch" : "hang", diagnosis));
}

void LoopNode::run(const command::ExplainLateness& explain) {
  if (const ChildProcess* child = likeliest_suspect(*children_)) {
    monitor_->explain_lateness(*child, explain.what, [this](const IncidentDetails& details) {
      report_(event::Late{details, true});
    });
  }
}

void LoopNode::run(const command::CollectiveCounts& counts) {
  monitor_->set_fewest_collectives(counts.fewest_collectives, counts.fewest_own);
}

}  // namespace stoker::supervisor
