#pragma once

#include <map>

#include "supervisor/nodes/node.hpp"
#include "supervisor/processes/rank_processes.hpp"

namespace stoker::supervisor {

// A node whose ranks run one of Stoker's own loops, with their loaders.
class LoopNode : public Node {
 public:
  LoopNode(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
           Report report)
      : Node(context, process_plan, log, trackers, std::move(report)),
        banned_samples_(os::make_shared_memory("stoker-banned-samples")) {}

 protected:
  ProcessSet& start_processes(const command::Start& start) override;
  void drop_processes() override { children_.reset(); }
  void read(bool to_the_end) override;
  void handle_exit(ChildProcess& child, const os::Exit& exit) override;
  void watch() override;
  void describe_in(NodeStatus& status) override;
  std::vector<Spares::Wanted> wanted_spares() override { return spares_for(*process_plan_); }

  // These are in loop_commands.cpp.
  using Node::run;
  void run(const command::Stop& stop) override;
  void run(const command::Notify& notify) override;
  void run(const command::Save& save) override;
  void run(const command::TakeSnapshot& take) override;
  void run(const command::Saved& saved) override;
  void run(const command::BanSample& ban) override;
  void run(const command::ReplaceLoader& replace) override;
  void run(const ipc::PeerAddresses& peers) override;
  void run(const ipc::PartsDone& done) override;
  void run(const command::BlameRank& blame) override;
  void run(const command::ExplainLateness& explain) override;
  void run(const command::CollectiveCounts& counts) override;

 private:
  void report_fault(const Incident& incident, std::optional<IncidentDetails> details);
  void read_from(ChildProcess& child, bool to_the_end);
  void handle_message(ChildProcess& child, const ipc::ChildMessage& message);

  os::Fd banned_samples_;
  std::optional<RankProcesses> children_;
  std::map<unsigned, std::uint64_t> reported_collectives_;  // by rank
  std::map<int, std::uint64_t> awaited_saves_;              // by signal, the step at which it came
};

}  // namespace stoker::supervisor
