#include "supervisor/nodes/nodes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "foundation/base/overloaded.hpp"
#include "foundation/os/network.hpp"

namespace stoker::supervisor {

Nodes::Nodes(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
             Handle handle)
    : process_plan_(&process_plan),
      log_(&log),
      handle_(std::move(handle)),
      entries_{{nullptr, os::host_name()}},
      own_(Node::make(context, process_plan, log, trackers,
                      [this](const NodeEvent& event) { handle_(0, event); })) {
  for (const cluster::Peer& peer : process_plan.placement.peers) {
    entries_.push_back({peer.channel, peer.greeting["host"].text()});
  }
}

std::string Nodes::name_of(unsigned node) const {
  return fmt::format("node {} ({})", node, entries_[node].host);
}

void Nodes::wait_for_events(bool hurries) {
  std::vector<pollfd> wanted;
  for (const Entry& entry : std::span(entries_).subspan(1)) {
    entry.channel->flush();
    if (!log_->is_full() && !entry.is_lost && !entry.channel->closed()) {
      wanted.push_back({entry.channel->fd().get(), POLLIN, 0});
      hurries = hurries || entry.channel->has_buffered();
    }
  }
  own_->wait_for_events(std::move(wanted), hurries);
}

void Nodes::process_events() {
  own_->process_events();
  for (unsigned node = 1; node < count(); ++node) {
    listen_to(node);
  }
  send_collective_counts();
}

void Nodes::listen_to(unsigned node) {
  constexpr int most_at_once = 256;
  Entry& entry = entries_[node];
  for (int reads = 0; reads < most_at_once && !entry.is_lost; ++reads) {
    const bool is_held_up = log_->is_full();
    const auto message = is_held_up ? std::nullopt : entry.channel->poll<FollowerMessage>();
    // A node must not count as silent while our own full log keeps us from reading it.
    entry.last_message_time = message || is_held_up ? now() : entry.last_message_time;
    if (!message) {
      return;
    }
    take(node, *message);
  }
}

void Nodes::take(unsigned node, const FollowerMessage& message) {
  std::visit(
      Overloaded{
          [&](const RemoteEvent& remote) {
            if (remote.attempt.value_or(log_->attempt) == log_->attempt) {
              handle_(node, remote.event);
            }
          },
          [&](const ipc::JournalRecord& record) { log_->record(record.body); },
          [&](const RemoteOutput& output) { log_->store_output(output.process, output.text); },
          [&](const RemoteShown& shown) { log_->show_output(shown.target, shown.text); },
          [&](const RemoteStacks& stacks) { log_->add_stacks(stacks.heading, stacks.text); }},
      message);
}

// These messages also tell the other nodes that node 0 is alive.
void Nodes::send_collective_counts() {
  constexpr double interval_seconds = 0.2;
  if (process_plan_->runtime.ranks == 1 || now() < next_counts_time_) {
    return;
  }
  next_counts_time_ = now() + interval_seconds;
  const std::vector<ipc::History> all = histories();
  std::uint64_t fewest = all.empty() ? 0 : std::numeric_limits<std::uint64_t>::max();
  for (const ipc::History& history : all) {
    fewest = std::min(fewest, history.latest.empty() ? 0 : history.latest.back().number);
  }
  const auto own_of = [](const Entry& entry) { return entry.status.fewest_own_collectives; };
  send_to_all(
      command::CollectiveCounts{fewest, own_of(*std::ranges::min_element(entries_, {}, own_of))});
}

std::optional<std::string> Nodes::take_loss() {
  for (unsigned node = 1; node < count(); ++node) {
    Entry& entry = entries_[node];
    const std::optional<std::string> how =
        process_plan_->loss_of(*entry.channel, now() - entry.last_message_time);
    if (how && !std::exchange(entry.is_lost, true)) {
      return name_of(node) + " " + *how;
    }
  }
  return std::nullopt;
}

void Nodes::send(unsigned node, const NodeCommand& command) {
  if (node == 0) {
    own_->execute(command);
  } else {
    entries_[node].channel->send<LeaderMessage>(command);
  }
}

void Nodes::send_to_all(const NodeCommand& command) {
  // Our own node comes last, since it carries out the command at once, which may take a while.
  for (unsigned node = count(); node-- > 0;) {
    send(node, command);
  }
}

void Nodes::send_to_node_of(std::uint64_t rank, const NodeCommand& command) {
  for (unsigned node = 0; node < count(); ++node) {
    if (share_of(process_plan_->runtime.ranks, node, count()).holds(rank)) {
      send(node, command);
    }
  }
}

void Nodes::dismiss_others(const command::Leave& leave) {
  for (const Entry& entry : std::span(entries_).subspan(1)) {
    entry.channel->send<LeaderMessage>(leave);
  }
}

void Nodes::start(const command::Start& start) {
  for (Entry& entry : entries_) {
    entry.status = {};
    entry.has_ended = false;
  }
  send_to_all(start);
}

void Nodes::end(command::End end) {
  constexpr double most_seconds = 3;
  send_to_all(end);
  const double deadline = os::steady_seconds() + most_seconds;
  for (unsigned node = 1; node < count(); ++node) {
    const Entry& entry = entries_[node];
    while (!entry.has_ended && !entry.is_lost && !entry.channel->closed() &&
           os::steady_seconds() < deadline) {
      entry.channel->flush();
      os::sleep_seconds(0.001);
      listen_to(node);
    }
  }
}

unsigned Nodes::most_suspect() const {
  const auto suspicion = [](const Entry& entry) { return entry.status.suspect; };
  return static_cast<unsigned>(std::ranges::max_element(entries_, {}, suspicion) -
                               entries_.begin());
}

bool Nodes::any_is_shutting_down() const {
  return std::ranges::any_of(entries_,
                             [](const Entry& entry) { return entry.status.is_shutting_down; });
}

double Nodes::quiet_seconds() const {
  double seconds = own_status().quiet_seconds;
  for (const Entry& entry : entries_) {
    seconds = std::min(seconds, entry.status.quiet_seconds);
  }
  return seconds;
}

IdleTimes Nodes::idle_times() const {
  IdleTimes times = IdleTimes::forever();
  for (const Entry& entry : entries_) {
    times = times.least(entry.status.idle);
  }
  return times;
}

std::string Nodes::stall() const {
  const auto is_stalled = [](const Entry& entry) { return !entry.status.stall.empty(); };
  const auto stalled = std::ranges::find_if(entries_, is_stalled);
  return stalled != entries_.end() ? stalled->status.stall : "";
}

void Nodes::report_stall(ScriptWatchdog::Finding finding, double seconds) {
  const Entry* behind = &*std::ranges::min_element(entries_, {}, [](const Entry& entry) {
    return std::pair(entry.status.fewest_own_collectives, -static_cast<int>(entry.status.suspect));
  });
  const auto most_of = [](const Entry& entry) { return entry.status.most_own_collectives; };
  const std::uint64_t most = most_of(*std::ranges::max_element(entries_, {}, most_of));
  for (unsigned node = 0; node < count(); ++node) {
    send(node, command::ReportStall{finding, seconds, most, &entries_[node] == behind});
  }
}

std::vector<ipc::History> Nodes::histories() const {
  std::vector<ipc::History> all;
  for (const Entry& entry : entries_) {
    all.insert(all.end(), entry.status.histories.begin(), entry.status.histories.end());
  }
  return all;
}

Value Nodes::processes() const {
  Value all = Value::list();
  for (const Entry& entry : entries_) {
    for (const Value& process : entry.status.processes.items()) {
      all.push(process);
    }
  }
  return all;
}

OtherNodes Nodes::other_nodes_than(unsigned node) const {
  OtherNodes background;
  for (unsigned other = 0; other < count(); ++other) {
    background.activities += other != node ? entries_[other].status.activities : "";
  }
  if (process_plan_->runtime.ranks > 1 && !process_plan_->script) {
    background.collectives = ipc::histories_text(histories());
  }
  return background;
}

}  // namespace stoker::supervisor
