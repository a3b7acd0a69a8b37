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

// Finds out what is wrong with one crew, and reports it. A member that is at fault gets its
// incident, is examined while it lives, and is then ended; what follows is for the lifecycle.
class Monitor {
 public:
  Monitor(ProcessSet& children, const config::RuntimeSettings& runtime, const Log& log,
          const os::RunningClock& clock, pid_t keeper);

  void advance();

  // Returns a verdict if it is the run's folder that hangs.
  std::optional<std::string> look_for_stalls();

  double quiet_seconds() const { return watchdog_.quiet_seconds(clock_->now()); }
  // That any rank of the run has issued: through the host, and in its model's own group.
  void set_fewest_collectives(std::uint64_t count, std::uint64_t own) {
    fewest_collectives_ = count;
    fewest_own_collectives_ = own;
  }
  // Unless it is accused already.
  void blame_and_end(ChildProcess& child, Incident incident);
  // Kills those whose time has come. One that survives that is given up for dead.
  void end_the_blamed(const std::function<void(ChildProcess&)>& on_lingering);

  void on_pause(const os::Pause& pause);
  void on_error(ChildProcess& child, const Failure& failure);
  void on_other_exit(pid_t pid) { stack_requests_.on_exit(pid); }
  Incident explain_death(ChildProcess& child, const os::Exit& exit);

  // Takes the stacks of a crew that has missed a deadline, and passes on the dossier.
  void explain_lateness(const std::string& what, std::function<void(const IncidentDetails&)> then);
  IncidentDetails details_of(const ChildProcess& child, const Incident& incident) const;
  // What each member is doing.
  std::string activities() const;

  void take_stacks(std::function<void(const std::string& text)> then);
  // To logs/stacks.log, under this heading.
  void log_stacks(const std::string& heading);

  void set_other_processes(const ProcessSet* children) {
    stack_requests_.set_other_processes(children);
  }
  // The crew's CPU, memory and open files, by name.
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
};

}  // namespace stoker::supervisor
