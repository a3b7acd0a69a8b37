// One node's part of a run: its ranks and loaders. A node decides nothing. It obeys node 0's
// supervisor and reports events to it. node_messages.hpp has the commands and the events.
#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "supervisor/loop/context.hpp"
#include "supervisor/processes/rank_processes.hpp"
#include "supervisor/processes/trackers.hpp"
#include "supervisor/watching/fault_monitor.hpp"

namespace stoker::supervisor {

class Node {
 public:
  using Report = std::function<void(const NodeEvent& event)>;

  // `trackers` may be null. They are told of their own exits and pauses, and outlive the ranks.
  Node(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
       Report report);

  double now() const { return clock_.now(); }

  // Returns when a child or one of `others` is readable, when a signal comes, or after a moment.
  void wait_for_events(std::vector<pollfd> others, bool others_have_unread);
  // Handles the children's messages and exits, and looks for stalls.
  void process_events();
  // This and the overloads of `run` are in node_commands.cpp.
  void execute(const NodeCommand& command);

 private:
  void run(const command::Start& start);
  void run(const command::End& end);
  void run(const command::Stop& stop);
  void run(const command::Notify& notify);
  void run(const command::Save& save);
  void run(const command::Saved& saved);
  void run(const command::LogStacks& log);
  void run(const command::Decided& decided);
  void run(const command::BanSample& ban);
  void run(const command::ReplaceLoader& replace);
  void run(const ipc::PeerAddresses& peers);
  void run(const ipc::PartsDone& done);
  void run(const command::BlameRank& blame);
  void run(const command::ExplainLateness& explain);
  void run(const command::TakeStacks& take);
  void run(const command::RecordReadings& readings);
  void run(const command::CollectiveCounts& pace);

  void report_fault(const Incident& incident, std::optional<IncidentDetails> details);
  void report_status();
  void handle_exit(const os::Exit& exit);
  void read_from(ChildProcess& child, bool to_the_end);
  void handle_message(ChildProcess& child, const ipc::ChildMessage& message);
  void watch();

  Context* context_;
  const ProcessPlan* process_plan_;
  Log* log_;
  Trackers* trackers_;
  Report report_;
  os::RunningClock clock_;
  os::Fd banned_samples_;
  std::optional<RankProcesses> children_;
  std::optional<FaultMonitor> monitor_;
  bool looks_for_stalls_ = true;
  double next_status_time_ = 0;
  std::map<unsigned, std::uint64_t> reported_collectives_;  // by rank
  std::map<int, std::uint64_t> awaited_saves_;              // by signal, the step at which it came
};

}  // namespace stoker::supervisor
