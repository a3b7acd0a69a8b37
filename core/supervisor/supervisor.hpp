#pragma once

#include <map>
#include <optional>
#include <string>

#include "supervisor/introductions.hpp"
#include "supervisor/lifecycle.hpp"
#include "supervisor/live_status.hpp"
#include "supervisor/nodes.hpp"
#include "supervisor/time_limit.hpp"

namespace stoker::supervisor {

struct Ending {
  Outcome outcome;
  Standing standing;
  Value result;              // rank 0's, unless the run failed
  bool has_stepped = false;  // since this supervisor began

  int exit_status() const;
};

// The first node's event loop, which decides for the whole run. It never blocks on anything but
// its poll. requests.cpp has what it does about signals and commands.
class Supervisor {
 public:
  // Without a recorder in `log`, nothing is stored. `trackers` may be null.
  Supervisor(Surroundings& surroundings, const Assignment& assignment, Log& log, Trackers* trackers,
             Standing standing);

  Ending run();

 private:
  // A `stoker stacks` that some node has yet to answer.
  struct StacksWanted {
    journal::Request request;
    double deadline;
    std::map<unsigned, std::string> texts{};
  };

  void handle_requests();
  void handle_signal(int signal);
  void handle_command(const journal::Request& request);
  void request_stop(int signal, const std::string& cause);
  void answer_with_stacks(bool is_last_chance);

  void start(bool restarted);
  void dismiss_nodes();
  // There is one of these for each kind of NodeEvent.
  void on(unsigned node, const View& view) { nodes_.note(node, view); }
  void on(unsigned node, const event::ProcessFailed& failed);
  void on(unsigned node, const event::Late& late);
  void on(unsigned node, const event::Stacks& stacks);
  void on(unsigned node, const event::FolderHangs& hang);
  void on(unsigned node, event::Ended /*ended*/) { nodes_.note_end(node); }
  void on(unsigned /*node*/, event::Signal signal) { handle_signal(signal.signal); }
  void on(unsigned node, const event::Gone& gone);
  void on(unsigned node, const link::ListeningAt& listening);
  void on(unsigned node, const link::ProgressRecord& progress);
  void on(unsigned node, const link::CheckpointSaved& saved);
  void on(unsigned node, const link::Finished& finished);
  void on(unsigned node, link::RebuildRanks rebuild);
  void record_readings(const Value& progress);
  void watch();
  void watch_collectives();
  void enforce_deadlines();
  void publish_status();
  void decide(const Decision& decision);
  void act();
  double now() const { return nodes_.now(); }
  bool is_undecided() const { return pending_ == Decision::Action::carry_on; }

  Surroundings* surroundings_;
  const Assignment* assignment_;
  Recorder* recorder_;
  Log* log_;
  Trackers* trackers_;
  Lifecycle lifecycle_;
  TimeLimit time_limit_;
  Nodes nodes_;
  Introductions introductions_;
  LiveStatus status_;
  Ending ending_;
  Decision::Action pending_ = Decision::Action::carry_on;
  bool has_accused_ = false;  // in this attempt
  bool has_told_outcome_ = false;
  bool is_rebuilding_ = false;  // the pending restart follows the sanity check, and no failure
  std::optional<double> late_time_;
  double next_comparison_time_ = 0;
  double next_readings_time_ = 0;
  std::map<int, double> signal_times_;  // when each was last acted on
  std::map<std::string, StacksWanted> stacks_wanted_;
};

}  // namespace stoker::supervisor
