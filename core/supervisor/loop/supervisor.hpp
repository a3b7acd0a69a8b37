#pragma once

#include <map>
#include <optional>
#include <string>

#include "supervisor/loop/script_saves.hpp"
#include "supervisor/nodes/checkpoint_parts.hpp"
#include "supervisor/nodes/nodes.hpp"
#include "supervisor/nodes/rendezvous.hpp"
#include "supervisor/output/live_status.hpp"
#include "supervisor/policy/lifecycle.hpp"
#include "supervisor/policy/snapshot_schedule.hpp"
#include "supervisor/policy/spare_schedule.hpp"
#include "supervisor/policy/time_limit.hpp"

namespace stoker::supervisor {

struct RunEnd {
  Outcome outcome;
  RunProgress progress;
  Value result;              // rank 0's result, unless the run failed
  bool has_stepped = false;  // since this supervisor began

  std::optional<int> script_status{};

  int exit_status() const;
};

// Node 0's event loop, which decides for the whole run. It never blocks on anything but
// its poll. requests.cpp has what it does about signals and commands, recovery.cpp about snapshots
// and spares, and supervised_script.cpp what it does only for a script.
class Supervisor {
 public:
  // Without a recorder in `log`, nothing is stored. `trackers` may be null.
  Supervisor(Context& context, ProcessPlan process_plan, Log& log, Trackers* trackers,
             RunProgress progress);

  RunEnd run();

 private:
  // Giving a checkpoint its name takes moments, unless the disk hangs.
  static constexpr double commit_seconds = 4;

  // A `stoker stacks` request that some node has yet to answer.
  struct StacksWanted {
    journal::Request request;
    double deadline;
    std::map<unsigned, std::string> texts{};
  };

  // A request to a script's ranks that waits for the nodes to tell their steps.
  struct HeldRequest {
    using Command = std::variant<command::SaveScript, command::TakeSnapshot>;
    Command command;
    unsigned answers = 0;
    std::uint64_t step = 0;
  };

  void handle_requests();
  void handle_signal(int signal);
  void handle_command(const journal::Request& request);
  void request_stop(int signal, const std::string& cause);
  void answer_with_stacks(bool is_last_chance);

  bool can_be_saved_now() const;
  void advance_snapshots();
  void on(unsigned node, const ipc::SnapshotTaken& part);
  void on(unsigned node, const event::SnapshotStaged& staged);
  void on(unsigned /*node*/, const event::MemoryIsShort& shortage) { shortage_ = shortage.reason; }
  void give_up_snapshots();
  bool wait_for_disk(const std::function<bool()>& is_done, double start);
  // Makes a checkpoint of the latest sound snapshot. The ranks must have ended.
  void write_snapshot();
  ipc::Recovery prepare_recovery();
  void advance_spares();

  void start(bool restarted, const ipc::Recovery& recovery);
  void dismiss_nodes();
  void on(unsigned node, const NodeStatus& status) { nodes_.note(node, status); }
  void on(unsigned node, const event::ProcessFailed& failed);
  void on(unsigned node, const event::Late& late);
  void on(unsigned node, const event::LoaderLost& lost);
  void on(unsigned node, const event::Stacks& stacks);
  void on(unsigned node, const event::FolderHangs& hang);
  void on(unsigned node, event::ScriptEnded ended);
  void on(unsigned /*node*/, event::ScriptResumed resumed) {
    lifecycle_.on_checkpoint(resumed.step);
  }
  void on(unsigned node, event::ScriptRestored restored);
  void on(unsigned node, event::RanksHeld held);
  void on(unsigned /*node*/, event::ScriptCanSave can) { script_saves_->set_active(can.can_save); }
  void on(unsigned /*node*/, const event::ScriptPart& part) { script_saves_->add(part, now()); }
  void on(unsigned node, event::Ended /*ended*/) { nodes_.note_end(node); }
  void on(unsigned /*node*/, event::Signal signal) { handle_signal(signal.signal); }
  void on(unsigned node, const event::Gone& gone);
  void on(unsigned node, const ipc::ListeningAt& listening);
  void on(unsigned node, const ipc::ProgressRecord& progress);
  void on(unsigned /*node*/, const ipc::PartWritten& part) { answer(parts_.add(part)); }
  void on(unsigned /*node*/, const ipc::AwaitParts& request) { answer(parts_.add(request)); }
  void on(unsigned node, const ipc::CheckpointSaved& saved);
  void on(unsigned node, const ipc::Finished& finished);
  void on(unsigned node, ipc::RebuildRanks rebuild);
  void answer(const std::optional<ipc::PartsDone>& done);
  void record_readings(const Value& progress);
  void watch();
  void watch_nodes();
  void watch_collectives();
  void watch_script();
  void send_with_step(const HeldRequest::Command& command);
  void advance_script_saves();
  void take_script_checkpoints(double patience_seconds);
  void enforce_deadlines();
  void publish_status();
  void decide(const Decision& decision);
  void act();
  double now() const { return nodes_.now(); }
  bool is_undecided() const { return pending_ == Decision::Action::carry_on; }

  Context* context_;
  ProcessPlan process_plan_;
  Recorder* recorder_;
  Log* log_;
  Trackers* trackers_;
  Lifecycle lifecycle_;
  TimeLimit time_limit_;
  Nodes nodes_;
  Rendezvous rendezvous_;
  CheckpointParts parts_;
  LiveStatus status_;
  std::optional<ScriptWatchdog> script_watchdog_;
  std::optional<ScriptSaves> script_saves_;
  std::optional<HeldRequest> held_request_;
  std::optional<double> script_stop_time_;  // the script gets its signal then, even if unsaved
  unsigned ended_nodes_ = 0;                // on which the script has ended, in this attempt
  SnapshotSchedule snapshots_;
  std::string shortage_;           // why snapshots don't fit in memory
  std::uint64_t failed_step_ = 0;  // the furthest step at which an attempt has ended
  std::optional<StagedCheckpoint> written_snapshot_;
  unsigned staging_nodes_ = 0;
  std::string staging_error_;
  SpareSchedule spare_schedule_;
  RunEnd run_end_;
  Decision::Action pending_ = Decision::Action::carry_on;
  bool has_blamed_ = false;  // in this attempt
  bool has_sent_outcome_ = false;
  bool is_rebuilding_ = false;  // the pending restart is for the sanity check, not for a failure
  std::optional<double> late_time_;
  double next_comparison_time_ = 0;
  double next_readings_time_ = 0;
  std::map<int, double> signal_times_;  // when each signal was last acted on
  std::map<std::string, StacksWanted> stacks_wanted_;
};

}  // namespace stoker::supervisor
