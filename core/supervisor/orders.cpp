// What a node does when it is told to.
#include <fmt/core.h>

#include <csignal>

#include "link/verdicts.hpp"
#include "os/network.hpp"
#include "os/signals.hpp"
#include "supervisor/node.hpp"
#include "supervisor/verdict.hpp"

namespace stoker::supervisor {

void Node::obey(const Value& order) {
  const std::string& type = order["type"].text();
  if (type == "start") {
    start(order);
    return;
  }
  if (type == "end") {
    end();
    return;
  }
  if (!group_) {
    return;
  }
  link::Board& board = group_->board();
  const auto signal = static_cast<int>(order["signal"].count_or(0));
  if (type == "pace") {
    investigator_->set_fewest_collectives(order["fewest_collectives"].count(),
                                          order["fewest_own"].count());
  } else if (type == "stop") {
    pass_on_stop(signal);
  } else if (type == "hear" && board.signals_heard.at(static_cast<std::size_t>(signal)) == 0) {
    board.hear(signal);
  } else if (type == "save") {
    board.hear(signal);
    awaited_saves_[signal] = board.step;
    ++board.saves_requested;
  } else if (type == "saved") {
    release_handlers(order["step"].count());
  } else if (type == "log_stacks") {
    board.hear(signal);
    investigator_->log_stacks(os::signal_name(signal));
    ++board.handlers_due.at(static_cast<std::size_t>(signal));
    board.announce();
  } else if (type == "decided") {
    looks_for_stalls_ = false;
    board.has_failed = order["has_failed"].boolean();
  } else if (type == "condemn") {
    link::append_verdict(verdicts_, *trouble_from(order["trouble"]).sample, order["reason"].text());
    ++board.verdicts;
  } else if (type == "replace" && group_->replace_loader(order["loader"].count(), now())) {
    next_view_time_ = 0;
  } else if (type == "met") {
    group_->rank(order["rank"].count())->process.channel->send(order);
  } else if (type == "accuse") {
    accuse(order);
  } else if (type == "explain_lateness") {
    investigator_->explain_lateness(order["what"].text(), [this](const Value& dossier) {
      tell(Value::table({{"type", "late"}, {"dossier", dossier}}));
    });
  } else if (type == "stacks") {
    investigator_->take_stacks([this, id = order["id"]](const std::string& text) {
      tell(Value::table({{"type", "stacks"}, {"id", id}, {"text", text}}));
    });
  } else if (type == "readings") {
    record_readings(order);
  }
}

void Node::start(const Value& order) {
  log_->attempt = order["attempt"].count();
  log_->reports = 0;
  group_.emplace(*assignment_,
                 Group::Setting{log_->attempt, order["restarted"].boolean(),
                                log_->recorder != nullptr ? log_->recorder->lock_fd() : -1,
                                verdicts_.get(), surroundings_->keeper, order["recovery"]},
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

void Node::end() {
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
  tell(Value::table({{"type", "ended"}}));
}

void Node::pass_on_stop(int signal) {
  group_->board().request_stop(signal);
  // A frozen rank can still save.
  for (const Member& rank : group_->ranks()) {
    if (rank.alive && rank.stopped_by != 0 && rank.seat->crash_signal == 0) {
      ::kill(rank.process.pid, SIGCONT);
    }
  }
}

void Node::release_handlers(std::uint64_t saved_step) {
  link::Board& board = group_->board();
  std::erase_if(awaited_saves_, [&](const auto& awaited) {
    if (saved_step < awaited.second) {
      return false;
    }
    const auto signal = static_cast<std::size_t>(awaited.first);
    board.handlers_due.at(signal) = board.signals_heard.at(signal).load();
    board.announce();
    return true;
  });
}

void Node::accuse(const Value& order) {
  Member& rank = *group_->rank(order["rank"].count());
  investigator_->accuse_and_end(rank, order["kind"] == Value("mismatch")
                                          ? mismatch_of(*group_, rank, order["verdict"].text())
                                          : deadlock_of(*group_, rank, order["verdict"].text()));
}

void Node::record_readings(const Value& order) {
  const unsigned node = assignment_->placement.node;
  Value values = node == 0 ? order["values"] : Value::table();
  const Value own = investigator_->readings();
  for (const auto& [name, value] : own.entries()) {
    values.set(node == 0 ? "system/" + name : fmt::format("system/node{}_{}", node, name), value);
  }
  log_->record(Value::table({{"type", "readings"}, {"step", order["step"]}, {"values", values}}));
}

}  // namespace stoker::supervisor
