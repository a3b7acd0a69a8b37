// What to do about each thing that can happen to a run. It is a pure state machine: events and the
// time go in, a decision comes out, and it touches no process, file or clock.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "foundation/base/packing.hpp"
#include "ipc/recovery.hpp"
#include "ipc/sample_id.hpp"

namespace stoker::supervisor {

struct Outcome {
  enum class State { completed, stopped, failed };

  State state = State::failed;
  int signal = 0;  // the signal that stopped the run
  std::string reason{};
  bool blames_input = false;
};

std::string_view state_name(Outcome::State state);

// A process has reported an error, or has been lost. Crashes and hangs are transient.
struct Fault {
  enum class Cause { code, deadline, outside };

  Failure failure;
  std::optional<unsigned> loader{};  // nothing for a rank
  // The sample on which the process failed. A kill or a freeze from outside blames no sample.
  std::optional<ipc::SampleId> sample{};
  bool reported = false;
  bool was_starting = false;
  bool survives_kill = false;  // the process survives SIGKILL, stuck in the kernel
  std::uint64_t batches = 0;   // how many the rank has taken in this attempt
  Cause cause = Cause::code;
  // These two fields are copied from ipc::ProcessStatus.
  std::uint64_t finished_step = 0;
  bool can_be_saved = false;

  STOKER_MEMBERS(failure, loader, sample, reported, was_starting, survives_kill, batches, cause,
                 finished_step, can_be_saved)
};

struct Decision {
  enum class Action {
    carry_on,
    ask_to_stop,
    restart,  // end the ranks and their loaders, and start them again
    finish,   // end whatever is left; outcome() is then known
  };

  Action action = Action::carry_on;
  std::string consequence{};  // what follows from a fault, in words
  bool bans_sample = false;   // the fault's sample must not be read again
};

class Lifecycle {
 public:
  struct Limits {
    std::uint64_t max_restarts = 0;
    double stop_grace_seconds = 0;  // to save after a stop request, and to exit after the end
    std::uint64_t max_skipped_samples = 0;  // 0 unless bad samples are skipped
    unsigned loaders = 0;
    bool saves_before_failing = false;  // takes a restart, which max_restarts doesn't count
    bool starts_from_checkpoint = false;
  };

  // `reached_step` is how far an earlier command has trained this run.
  explicit Lifecycle(Limits limits, std::uint64_t reached_step = 0)
      : limits_(limits), recovery_{.lost_step = reached_step}, loaders_(limits.loaders) {}

  Decision on_stop_request(int signal, const std::string& reason, double now);
  void on_checkpoint(std::uint64_t step);
  // Only a snapshot from beyond the last failure renews the count of restarts, so a step that
  // always crashes still exhausts it.
  void on_snapshot(std::uint64_t step, bool is_past_failure);
  // `signal` is 0 if the run has completed.
  void on_rank_finished(int signal, const std::string& reason, double now);
  Decision on_fault(const Fault& fault, double now);
  // The sanity check has changed the model, so the ranks must be built again.
  Decision on_changed_by_sanity_check();
  // Call this when the last rank has exited. Repeated calls are harmless.
  void on_rank_exited(double now);
  Decision on_all_exited();
  // Ends the run at once, without waiting for anything.
  Decision on_abort(const std::string& reason);

  // Returns the lost loaders that should be started again now.
  std::vector<unsigned> take_due_loaders(double now);

  // The caller must end the run, with on_abort(), once a deadline has passed.
  enum class Deadline { none, save, exit, unneeded_loaders };
  Deadline passed_deadline(double now, bool any_is_shutting_down) const;

  // Returns how long the run may still take to save or to exit.
  double grace_seconds_from(double now) const {
    return deadline_ ? *deadline_ - now : limits_.stop_grace_seconds;
  }

  // Returns what the next attempt must do about the earlier attempts.
  const ipc::Recovery& recovery() const { return recovery_; }
  int stop_signal() const { return stop_signal_; }
  bool is_decided() const { return outcome_.has_value(); }
  const Outcome& outcome() const { return outcome_.value(); }

 private:
  struct Loader {
    std::uint64_t losses_in_a_row = 0;
    std::uint64_t batches_at_last_loss = 0;
    std::optional<double> due;
  };

  Decision give_up(const Fault& fault, const std::string& why, double now);
  Decision recover(const Fault& fault, double now);
  Decision restart(const Fault& fault, double now);
  Decision replace(const Fault& fault, double now);
  Decision start_over(std::string consequence);
  void shorten_deadline(double to);

  Limits limits_;
  ipc::Recovery recovery_;
  int stop_signal_ = 0;
  std::string stop_reason_;
  std::optional<Outcome> pending_failure_;  // how the run will end, once it has saved
  std::optional<Outcome> outcome_;
  std::optional<double> deadline_;
  std::optional<double> rank_exit_time_;
  std::uint64_t restarts_in_a_row_ = 0;
  std::uint64_t saved_step_ = 0;
  std::uint64_t snapshot_step_ = 0;
  std::optional<std::uint64_t> timed_out_step_;  // the finished step at a rank's last timeout
  std::vector<Loader> loaders_;
  std::map<ipc::SampleId, std::uint64_t> sample_failures_;
  std::set<ipc::SampleId> banned_;  // with `pass` set to 0
};

}  // namespace stoker::supervisor
