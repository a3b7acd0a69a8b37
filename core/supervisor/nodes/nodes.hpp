#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ipc/recovery.hpp"
#include "supervisor/cluster/discovery.hpp"
#include "supervisor/nodes/node.hpp"
#include "supervisor/nodes/node_status.hpp"
#include "supervisor/watching/incident_report.hpp"

namespace stoker::supervisor {

// All of a run's nodes, as node 0's supervisor sees them.
class Nodes {
 public:
  using Handle = std::function<void(unsigned node, const NodeEvent& event)>;

  Nodes(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
        Handle handle);

  double now() const { return own_->now(); }
  unsigned count() const { return static_cast<unsigned>(entries_.size()); }
  // Returns a name like "node 1 (gpu7)".
  std::string name_of(unsigned node) const;

  void wait_for_events(bool hurries = false);
  // Passes the nodes' events to `handle`, except those of earlier attempts, and stores their logs.
  void process_events();
  // Returns a message if a node has been lost. Each loss is returned only once.
  std::optional<std::string> take_loss();
  bool has_lost_any() const { return std::ranges::any_of(entries_, &Entry::is_lost); }

  void send(unsigned node, const NodeCommand& command);
  void send_to_all(const NodeCommand& command);
  void send_to_node_of(std::uint64_t rank, const NodeCommand& command);
  void dismiss_others(const command::Leave& leave);
  void start(const command::Start& start);
  // Ends the ranks and loaders on all nodes, and waits a moment for the other nodes to confirm.
  void end(command::End end);

  void note(unsigned node, const NodeStatus& status) { entries_[node].status = status; }
  void note_end(unsigned node) { entries_[node].has_ended = true; }

  const NodeStatus& own_status() const { return entries_.front().status; }
  // Returns the node with the likeliest suspect. If suspect() is `nobody`, no process is alive.
  unsigned most_suspect() const;
  NodeStatus::Suspect suspect() const { return entries_[most_suspect()].status.suspect; }
  bool any_is_shutting_down() const;
  double quiet_seconds() const;
  IdleTimes idle_times() const;
  // Returns what some node says about a stall, or "".
  std::string stall() const;
  // The node whose ranks are furthest behind names the culprit, and the others log their stacks.
  void report_stall(ScriptWatchdog::Finding finding, double seconds);
  std::vector<ipc::History> histories() const;
  Value processes() const;
  OtherNodes other_nodes_than(unsigned node) const;

 private:
  struct Entry {
    std::shared_ptr<ipc::Channel> channel;  // null for node 0
    std::string host;
    NodeStatus status{};
    double last_message_time = 0;
    bool has_ended = false;
    bool is_lost = false;
  };

  void take(unsigned node, const FollowerMessage& message);
  void listen_to(unsigned node);
  void send_collective_counts();

  const ProcessPlan* process_plan_;
  Log* log_;
  Handle handle_;
  std::vector<Entry> entries_;
  std::unique_ptr<Node> own_;
  double next_counts_time_ = 0;
};

}  // namespace stoker::supervisor
