#pragma once

#include "supervisor/policy/script_watchdog.hpp"
#include "supervisor/script/script_processes.hpp"
#include "supervisor/watching/fault_monitor.hpp"

namespace stoker::supervisor {

// Keeps the times of a script's signs of life. While the script makes no progress, it has the
// examiner watch whether any process still moves.
class StallObserver {
 public:
  StallObserver(ScriptProcesses& processes, FaultMonitor& monitor, double hang_seconds,
                const os::RunningClock& clock);

  void note_progress();
  void note_output() { output_time_ = clock_->now(); }

  bool is_due() const { return !is_watching_ && clock_->now() >= next_watch_time_; }
  // The processes must have just been scanned.
  void watch();

  IdleTimes idle_times() const;

 private:
  void conclude(const Value& findings, std::size_t subjects, double start_time);
  void rest();

  ScriptProcesses* processes_;
  FaultMonitor* monitor_;
  double hang_seconds_;
  const os::RunningClock* clock_;
  bool is_watching_ = false;
  double next_watch_time_ = 0;
  double progress_time_;
  double output_time_;
  double rank_motion_time_;
  double still_seconds_ = 0;
};

}  // namespace stoker::supervisor
