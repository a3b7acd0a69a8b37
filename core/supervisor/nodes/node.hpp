// One node's part of a run: its ranks and their helpers. A node decides nothing. It obeys node 0's
// supervisor and reports events to it. node_messages.hpp has the commands and the events.
#pragma once

#include <poll.h>

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "foundation/os/limits.hpp"
#include "supervisor/loop/context.hpp"
#include "supervisor/loop/process_plan.hpp"
#include "supervisor/processes/trackers.hpp"
#include "supervisor/watching/fault_monitor.hpp"

namespace stoker::supervisor {

class Node {
 public:
  using Report = std::function<void(const NodeEvent& event)>;

  // Returns a ScriptNode if the plan has a script, and else a LoopNode. `trackers` may be null.
  // They are told of their own exits and pauses, and outlive the ranks.
  static std::unique_ptr<Node> make(Context& context, const ProcessPlan& process_plan, Log& log,
                                    Trackers* trackers, Report report);

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  double now() const { return clock_.now(); }

  // Returns when a child or one of `others` is readable, when a signal comes, or after a moment.
  void wait_for_events(std::vector<pollfd> others, bool hurries);
  // Handles the children's messages and exits, and looks for stalls.
  void process_events();
  void execute(const NodeCommand& command);

 protected:
  Node(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
       Report report);

  // These are called only from an attempt's start to its end.
  virtual ProcessSet& start_processes(const command::Start& start) = 0;
  virtual void drop_processes() = 0;
  virtual void read(bool to_the_end) = 0;
  virtual void handle_exit(ChildProcess& child, const os::Exit& exit) = 0;
  virtual void watch() = 0;
  virtual void describe_in(NodeStatus& status) = 0;
  virtual std::vector<Spares::Wanted> wanted_spares() = 0;

  void run(const command::Start& start);
  void run(const command::End& end);
  void run(const command::LogStacks& log);
  void run(const command::Decided& decided);
  void run(const command::TakeStacks& take);
  void run(const command::RecordReadings& readings);
  void run(const command::StageSnapshot& stage);
  void run(const command::FreeSnapshots& free) const;
  void run(const command::StartSpares& start);
  virtual void run(const command::TakeSnapshot& take) = 0;
  virtual void run(const command::Stop& stop) = 0;
  virtual void run(const command::Save& save) = 0;
  virtual void run(const command::ExplainLateness& explain) = 0;
  // Each of these concerns only one kind of node.
  virtual void run(const command::Notify& /*notify*/) {}
  virtual void run(const command::Saved& /*saved*/) {}
  virtual void run(const command::BanSample& /*ban*/) {}
  virtual void run(const command::ReplaceLoader& /*replace*/) {}
  virtual void run(const ipc::PeerAddresses& /*peers*/) {}
  virtual void run(const ipc::PartsDone& /*done*/) {}
  virtual void run(const command::BlameRank& /*blame*/) {}
  virtual void run(const command::CollectiveCounts& /*counts*/) {}
  virtual void run(const command::ReportStall& /*stall*/) {}
  virtual void run(const command::HoldRanks& /*hold*/) {}
  virtual void run(const command::SaveScript& /*save*/) {}

  void report_status_soon() { next_status_time_ = 0; }
  // Returns our children that outlive an attempt.
  std::vector<pid_t> lasting_children() const;

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  Context* context_;
  const ProcessPlan* process_plan_;
  Log* log_;
  Trackers* trackers_;
  Report report_;
  os::RunningClock clock_;
  std::optional<FaultMonitor> monitor_;
  bool looks_for_stalls_ = true;
  std::shared_ptr<const os::Fd> snapshots_;
  std::uint64_t most_snapshot_bytes_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  void report_status();
  void watch_memory();

  ProcessSet* processes_ = nullptr;
  double next_status_time_ = 0;
  std::future<event::SnapshotStaged> staged_;
  os::OomCounter oom_counter_;
  std::uint64_t first_oom_kills_ = oom_counter_.read();
};

}  // namespace stoker::supervisor
