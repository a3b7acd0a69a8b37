#pragma once

#include <functional>
#include <optional>
#include <string>

#include "foundation/os/clock.hpp"
#include "foundation/os/reaper.hpp"
#include "supervisor/output/log.hpp"
#include "supervisor/watching/resource_monitor.hpp"
#include "supervisor/watching/stack_requests.hpp"
#include "supervisor/watching/watchdog.hpp"

namespace stoker::supervisor {

// Finds and reports what is wrong in one process set. A child that is at fault gets an incident, is
// examined while it lives, and is then killed. The lifecycle decides what follows.
class FaultMonitor {
 public:
  static constexpr double examination_seconds = 20;

  FaultMonitor(ProcessSet& children, const config::RuntimeSettings& runtime, const Log& log,
               const os::RunningClock& clock, pid_t keeper, const ProcessSet* others = nullptr);

  void advance();

  // Returns a diagnosis if it is the run's folder that hangs.
  std::optional<std::string> look_for_stalls();

  double quiet_seconds() const { return watchdog_.quiet_seconds(clock_->now()); }
  // Returns the latest warning of a stall, until that stall is over.
  std::string stall() const { return watchdog_.is_stalled() ? stall_ : ""; }

  // Takes the fewest collectives of any rank: through the host, and in its model's own group.
  void set_fewest_collectives(std::uint64_t count, std::uint64_t own) {
    fewest_collectives_ = count;
    fewest_own_collectives_ = own;
  }
  // Does nothing if the child is dead or has been blamed already.
  void blame_and_end(ChildProcess& child, Incident incident);
  // Kills the blamed children that are due. A child that survives SIGKILL is treated as dead.
  void end_the_blamed(const std::function<void(ChildProcess&)>& on_surviving);

  void on_pause(const os::Pause& pause);
  void on_error(ChildProcess& child, const Failure& failure);
  void on_other_exit(pid_t pid) { stack_requests_.on_exit(pid); }
  Incident explain_death(ChildProcess& child, const os::Exit& exit);

  using TakeDetails = std::function<void(const IncidentDetails&)>;
  // Takes all stacks, the culprit's first, and passes the details to `then`.
  void examine(const ChildProcess& culprit, Incident incident, double most_seconds,
               TakeDetails then);
  // Examines a child that has missed a deadline. `what` is text like "did not exit".
  void explain_lateness(const ChildProcess& child, const std::string& what, TakeDetails then);

  // Has the examiner watch whether the processes move. `background` has some of `pids`.
  void watch_motion(std::vector<pid_t> pids, std::vector<pid_t> background, double seconds,
                    std::function<void(const Value& findings)> then);

  std::string last_output() const;
  IncidentDetails details_of(const ChildProcess& culprit, const Incident& incident) const;
  // Returns a line for each child that says what it is doing.
  std::string activities() const;

  void take_stacks(std::function<void(const std::string& text)> then);
  // Takes all stacks, and appends them to logs/stacks.log under `heading`.
  void log_stacks(const std::string& heading);

  // Returns the children's total CPU use, memory and open files, by name.
  Value readings() { return resources_.readings(); }

  std::optional<pid_t> examiner() const { return stack_requests_.examiner(); }
  void close() { stack_requests_.close_all(); }

 private:
  std::vector<Watchdog::Observation> observations();
  bool waits_in_collective(const ChildProcess& child) const;
  std::string doubt_about(const ChildProcess& child) const;
  std::vector<pid_t> everyone_from(const ChildProcess& first) const;
  void blame(ChildProcess& child, Incident incident) const;
  void end_after_examination(ChildProcess& child, std::vector<pid_t> examined);

  ProcessSet* children_;
  const config::RuntimeSettings* runtime_;
  const Log* log_;
  const os::RunningClock* clock_;
  Watchdog watchdog_;
  ResourceMonitor resources_;
  StackRequests stack_requests_;
  std::uint64_t fewest_collectives_ = 0;
  std::uint64_t fewest_own_collectives_ = 0;
  std::uint64_t excuses_ = 0;
  std::optional<std::uint64_t> recorder_job_;
  std::string stall_;
};

}  // namespace stoker::supervisor
