#pragma once

#include <optional>

#include "os/reaper.hpp"
#include "os/signals.hpp"
#include "supervisor/console.hpp"
#include "supervisor/group.hpp"
#include "supervisor/lifecycle.hpp"
#include "supervisor/live_status.hpp"
#include "supervisor/recorder.hpp"

namespace stoker::supervisor {

// What the supervisor process has from its start.
struct Surroundings {
  explicit Surroundings(pid_t keeper);

  pid_t keeper;
  os::SignalQueue signals;
  os::Reaper reaper;
  Console console;
};

struct Ending {
  Outcome outcome;
  Standing standing;
  Value result;              // the rank's, unless the run failed
  bool has_stepped = false;  // since this supervisor began

  int exit_status() const;
};

// The event loop: signals, messages, exits and deadlines. It never blocks on anything but its poll.
class Supervisor {
 public:
  // Without a recorder, nothing is stored.
  Supervisor(Surroundings& surroundings, const Assignment& assignment, Recorder* recorder,
             Standing standing);

  Ending run();

 private:
  void start_group(bool restarted);
  void end_group();
  void wait_for_events();
  void handle_signals();
  void handle_exits();
  void read_from(Member& member, bool to_the_end);
  void handle_message(Member& member, const Value& message);
  void watch();
  void publish_status();
  void decide(const Decision& decision);
  void act();
  void record(const Value& body);

  Surroundings* surroundings_;
  const Assignment* assignment_;
  Recorder* recorder_;
  Lifecycle lifecycle_;
  std::optional<Group> group_;
  LiveStatus status_;
  Ending ending_;
  Decision::Action pending_ = Decision::Action::carry_on;
  // Seconds for which this process has been running: time spent suspended doesn't count.
  double now_ = 0;
  double last_wake_time_;
};

}  // namespace stoker::supervisor
