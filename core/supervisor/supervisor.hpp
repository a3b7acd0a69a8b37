#pragma once

#include <map>
#include <optional>

#include "os/clock.hpp"
#include "supervisor/group.hpp"
#include "supervisor/investigator.hpp"
#include "supervisor/lifecycle.hpp"
#include "supervisor/live_status.hpp"
#include "supervisor/log.hpp"
#include "supervisor/surroundings.hpp"
#include "supervisor/time_limit.hpp"
#include "supervisor/trackers.hpp"

namespace stoker::supervisor {

struct Ending {
  Outcome outcome;
  Standing standing;
  Value result;              // the rank's, unless the run failed
  bool has_stepped = false;  // since this supervisor began

  int exit_status() const;
};

// The event loop: signals, messages, exits and deadlines. It never blocks on anything but its poll.
// requests.cpp has what it does about signals and commands.
class Supervisor {
 public:
  // Without a recorder in `log`, nothing is stored. `trackers` may be null.
  Supervisor(Surroundings& surroundings, const Assignment& assignment, Log& log, Trackers* trackers,
             Standing standing);

  Ending run();

 private:
  void start_group(bool restarted);
  void end_group();
  void wait_for_events();

  void handle_requests();
  void handle_signal(int signal);
  void handle_command(const journal::Request& request);
  void request_stop(int signal, const std::string& cause);
  void release_handlers(std::uint64_t saved_step);

  void handle_exit(const os::Exit& exit);
  void handle_incident(Member& member, const Incident& incident);
  void read_from(Member& member, bool to_the_end);
  void handle_message(Member& member, const Value& message);
  void watch();
  void record_scalars(const Member& member, const Value& message);
  void record_readings(const Value& progress);
  void enforce_deadlines();
  void publish_status();
  void decide(const Decision& decision);
  void act();

  bool is_undecided() const { return pending_ == Decision::Action::carry_on; }

  Surroundings* surroundings_;
  const Assignment* assignment_;
  Recorder* recorder_;
  Log* log_;
  Trackers* trackers_;
  os::RunningClock clock_;
  Lifecycle lifecycle_;
  TimeLimit time_limit_;
  os::Fd verdicts_;
  std::optional<Group> group_;
  std::optional<Investigator> investigator_;
  LiveStatus status_;
  Ending ending_;
  Decision::Action pending_ = Decision::Action::carry_on;
  bool is_late_ = false;
  double next_readings_time_ = 0;
  std::map<int, double> signal_times_;          // when each was last acted on
  std::map<int, std::uint64_t> awaited_saves_;  // by signal, the step at which it asked
};

}  // namespace stoker::supervisor
