#pragma once

#include "foundation/os/work_queue.hpp"
#include "supervisor/nodes/node.hpp"
#include "supervisor/script/first_cause.hpp"
#include "supervisor/script/messages.hpp"
#include "supervisor/script/speed_meter.hpp"
#include "supervisor/script/stall_observer.hpp"
#include "supervisor/script/stop_delivery.hpp"

namespace stoker::supervisor {

// A node whose ranks are a user's own program. script_faults.cpp has what it does about deaths and
// stalls, and script_commands.cpp about stops and saves.
class ScriptNode : public Node {
 public:
  ScriptNode(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
             Report report);

 protected:
  ProcessSet& start_processes(const command::Start& start) override;
  void drop_processes() override;
  void read(bool to_the_end) override;
  void handle_exit(ChildProcess& child, const os::Exit& exit) override;
  void watch() override;
  void describe_in(NodeStatus& status) override;
  std::vector<Spares::Wanted> wanted_spares() override { return attempt_->processes.spares(); }

  using Node::run;
  void run(const command::Stop& stop) override;
  void run(const command::Save& save) override;
  void run(const command::HoldRanks& hold) override;
  void run(const command::SaveScript& save) override;
  void run(const command::TakeSnapshot& take) override;
  void run(const command::ReportStall& stall) override;
  void run(const command::ExplainLateness& explain) override;

 private:
  struct Attempt {
    Attempt(ScriptNode& node, const command::Start& start);

    ScriptMessages messages;
    ScriptProcesses processes;
    std::optional<StallObserver> stalls;
    FirstCause mishaps;
    std::optional<StopDelivery> stop;

    stoker_script_status lead{};  // as the first rank that trains has last shown it
    SpeedMeter for_progress;
    SpeedMeter for_readings;
    double next_progress_time = 0;
    double next_readings_time = 0;
    double next_follow_time = 0;
    double scan_time = 0;
    double scan_seconds = 0;

    std::optional<os::Exit> failed_root;  // the first root that has not exited with 0
    double failure_time = 0;
    std::optional<double> leftovers_time;  // when only helpers were left
    bool has_ended = false;                // the end or the failure has been reported
    std::string stall;
    ipc::SnapshotId wanted_snapshot;
  };

  std::vector<ScriptError> read_messages(bool to_the_end);
  void set_held(bool is_held);
  void search_code();
  void follow();
  void record_speed(bool is_last);
  void look_for_the_end();

  void scan(const std::vector<ScriptError>& errors = {});
  void note_death(ChildProcess& child, const os::Exit& exit);
  void note_error(const ScriptError& error);
  void report_failure_if_due();
  void report_failure(const IncidentDetails& details, bool is_victim);

  double launch_time_ = os::unix_seconds();
  pid_t code_search_ = 0;
  bool can_resume_ = false;  // Stoker can resume the script
  std::optional<Attempt> attempt_;
  os::WorkQueue code_reader_{"stoker-code"};
};

}  // namespace stoker::supervisor
