#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "supervisor/loop/context.hpp"
#include "supervisor/watching/fault_monitor.hpp"

namespace stoker::supervisor {

// The tracker processes. They outlive the rank's restarts and the run's end, and whatever happens
// to them, the run goes on.
class Trackers : public ProcessSet {
 public:
  Trackers(ipc::Job job, Context& context, Log& log);

  // Lets the trackers read the first `bytes` of the journal.
  void release_journal(std::uint64_t bytes);

  // Returns the pids of the living trackers and of their examiner.
  std::vector<pid_t> pids() const;

  void advance();
  void on_pause(const os::Pause& pause) { monitor_.on_pause(pause); }
  void on_exit(const os::Exit& exit);

  std::optional<std::string> take_stop_request() {
    return std::exchange(stop_request_, std::nullopt);
  }

  struct Result {
    std::string name;
    std::string url{};
    ipc::Undelivered rest{"it was ended", ipc::Undelivered::Cure::sync};
  };

  // Waits until the trackers have delivered the whole journal or have given up; if `bounded`, no
  // longer than their flush_timeout. A stop signal leaves them two more seconds.
  std::vector<Result> finish(bool bounded);

  // Kills the trackers at once.
  std::vector<Result> abandon();

  std::string location(const ipc::ThreadStatus& thread_status) const override;
  bool trains() const override { return false; }

 private:
  struct State {
    Result result;
    bool is_done = false;
    std::optional<double> restart_time{};
    int losses_in_a_row = 0;
    std::string last_warning{};
    std::uint64_t progress = 0;
    double wait_start = 0;  // when its flush_timeout began, in seconds after the run's end
  };

  // Returns a stop signal, if one has arrived.
  std::optional<int> process_events();
  void end_wait_for(ChildProcess& child, const std::string& why);
  void launch(ChildProcess& child);
  void read(ChildProcess& child, bool to_the_end);
  void handle_loss(ChildProcess& child, const Incident& incident);
  void give_up_on(ChildProcess& child, const std::string& why,
                  ipc::Undelivered::Cure cure = ipc::Undelivered::Cure::correct_and_sync);

  ipc::Job job_;
  std::vector<config::TrackerSettings> settings_;
  config::RuntimeSettings runtime_;
  Context* context_;
  Log* log_;
  os::RunningClock clock_;
  FaultMonitor monitor_;
  std::vector<State> states_;
  std::optional<std::string> stop_request_;
};

}  // namespace stoker::supervisor
