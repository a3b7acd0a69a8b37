// What to do about each thing that can happen to a run. It is a pure state machine: events and the
// time go in, a decision comes out, and it touches no process, file or clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/failure.hpp"

namespace stoker::supervisor {

struct Outcome {
  enum class State { completed, stopped, failed };

  State state = State::failed;
  int signal = 0;  // that stopped it
  std::string reason{};
  bool blames_input = false;
};

std::string_view state_name(Outcome::State state);

struct Decision {
  enum class Action {
    carry_on,
    ask_to_stop,
    restart,  // end the rank and its loaders, and start them again
    finish,   // end whatever is left; outcome() is then known
  };

  Action action = Action::carry_on;
  std::string warning{};
};

class Lifecycle {
 public:
  struct Limits {
    std::uint64_t max_restarts = 0;
    double stop_grace_seconds = 0;  // to save after a stop request, and to exit after the end
  };

  explicit Lifecycle(Limits limits) : limits_(limits) {}

  Decision on_stop_request(int signal, double now);
  Decision on_checkpoint();
  // `signal` is 0 if the run has completed.
  Decision on_rank_finished(int signal, const std::string& reason, double now);
  // A reported error, a crash or a hang; the last two are transient.
  Decision on_trouble(const Failure& failure, bool in_loader);
  void on_rank_exited(double now);
  Decision on_all_exited();
  // Nothing is worth waiting for any more.
  Decision on_abort(const std::string& reason);
  // `living` names the processes that are left.
  Decision on_tick(double now, const std::string& living);

  int stop_signal() const { return stop_signal_; }
  const Outcome& outcome() const { return outcome_.value(); }

 private:
  Decision fail(const std::string& reason, bool blames_input = false);

  void shorten_deadline(double to);

  Limits limits_;
  int stop_signal_ = 0;
  std::optional<double> deadline_;
  std::uint64_t restarts_in_a_row_ = 0;
  std::optional<Outcome> outcome_;
};

}  // namespace stoker::supervisor
