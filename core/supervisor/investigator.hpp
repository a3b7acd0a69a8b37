#pragma once

#include <functional>
#include <optional>
#include <string>

#include "os/clock.hpp"
#include "os/reaper.hpp"
#include "supervisor/inquiries.hpp"
#include "supervisor/log.hpp"
#include "supervisor/vitals.hpp"
#include "supervisor/watchdog.hpp"

namespace stoker::supervisor {

// Finds out what is wrong with one crew, and reports it. A member that is at fault gets its
// incident, is examined while it lives, and is then ended; what follows is for the lifecycle.
class Investigator {
 public:
  Investigator(Crew& crew, const config::RuntimeSettings& runtime, const Log& log,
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
  void accuse_and_end(Member& member, Incident incident);
  // Kills those whose time has come. One that survives that is given up for dead.
  void end_the_accused(const std::function<void(Member&)>& on_lingering);

  void on_pause(const os::Pause& pause);
  void on_error(Member& member, const Failure& failure);
  void on_other_exit(pid_t pid) { inquiries_.on_exit(pid); }
  Incident explain_death(Member& member, const os::Exit& exit);

  // Takes the stacks of a crew that has missed a deadline, and passes on the dossier.
  void explain_lateness(const std::string& what, std::function<void(const IncidentDetails&)> then);
  IncidentDetails dossier_on(const Member& member, const Incident& incident) const;
  // What each member is doing.
  std::string scene() const;

  void take_stacks(std::function<void(const std::string& text)> then);
  // To logs/stacks.log, under this heading.
  void log_stacks(const std::string& heading);

  void set_bystanders(const Crew* crew) { inquiries_.set_bystanders(crew); }
  // The crew's CPU, memory and open files, by name.
  Value readings() { return vitals_.readings(); }

  std::optional<pid_t> examiner() const { return inquiries_.examiner(); }
  void close() { inquiries_.close_all(); }

 private:
  std::vector<Watchdog::Sighting> sightings();
  bool waits_in_collective(const Member& member) const;
  std::string doubt_about(const Member& member) const;
  std::vector<pid_t> everyone_from(const Member& first) const;
  void accuse(Member& member, Incident incident) const;
  void end_after_examination(Member& member, std::vector<pid_t> examined);

  Crew* crew_;
  const config::RuntimeSettings* runtime_;
  const Log* log_;
  const os::RunningClock* clock_;
  Watchdog watchdog_;
  Vitals vitals_;
  Inquiries inquiries_;
  std::uint64_t fewest_collectives_ = 0;
  std::uint64_t fewest_own_collectives_ = 0;
  std::uint64_t excuses_ = 0;
  std::optional<std::uint64_t> recorder_job_;
};

}  // namespace stoker::supervisor
