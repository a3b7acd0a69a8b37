#include "supervisor/lifecycle.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace stoker::supervisor {

using Action = Decision::Action;

std::string_view state_name(Outcome::State state) {
  switch (state) {
    case Outcome::State::completed: return "completed";
    case Outcome::State::stopped: return "stopped";
    case Outcome::State::failed: return "failed";
  }
  broken_invariant("an outcome has a known state");
}

Decision Lifecycle::fail(const std::string& reason, bool blames_input) {
  // Once the last checkpoint is committed, nothing can make the run a failure.
  if (outcome_) {
    return {Action::finish, reason};
  }
  outcome_ = {Outcome::State::failed, 0, reason, blames_input};
  return {Action::finish};
}

Decision Lifecycle::on_stop_request(int signal, double now) {
  // One request often comes several times: a scheduler signals every process.
  if (stop_signal_ != 0 || outcome_) {
    return {};
  }
  stop_signal_ = signal;
  deadline_ = now + limits_.stop_grace_seconds;
  return {Action::ask_to_stop};
}

Decision Lifecycle::on_checkpoint() {
  restarts_in_a_row_ = 0;
  return {};
}

Decision Lifecycle::on_rank_finished(int signal, const std::string& reason, double now) {
  if (!outcome_) {
    outcome_ = {signal == 0 ? Outcome::State::completed : Outcome::State::stopped, signal, reason};
    shorten_deadline(now + limits_.stop_grace_seconds);
  }
  return {};
}

Decision Lifecycle::on_trouble(const Failure& failure, bool in_loader) {
  // The rank needs no loader to save, or to exit.
  if (in_loader && (stop_signal_ != 0 || outcome_)) {
    return {Action::carry_on, failure.what()};
  }
  if (outcome_ || stop_signal_ != 0 || failure.kind() != Failure::Kind::transient) {
    return fail(failure.what(), failure.kind() == Failure::Kind::input);
  }
  if (restarts_in_a_row_ == limits_.max_restarts) {
    return fail(
        limits_.max_restarts == 0
            ? failure.what()
            : fmt::format("{}; giving up after {} without a new checkpoint (runtime.max_restarts)",
                          failure.what(), counted(restarts_in_a_row_, "restart")));
  }
  ++restarts_in_a_row_;
  return {Action::restart, fmt::format("{}; restarting from the last checkpoint ({} of at most {})",
                                       failure.what(), restarts_in_a_row_, limits_.max_restarts)};
}

void Lifecycle::on_rank_exited(double now) {
  // A loader may be deep in a batch that nobody needs any more.
  constexpr double loaders_seconds = 5;
  if (outcome_) {
    shorten_deadline(now + loaders_seconds);
  }
}

void Lifecycle::shorten_deadline(double to) { deadline_ = std::min(deadline_.value_or(to), to); }

Decision Lifecycle::on_all_exited() {
  return outcome_ ? Decision{Action::finish} : fail("the run's processes ended without a result");
}

Decision Lifecycle::on_abort(const std::string& reason) { return fail(reason); }

Decision Lifecycle::on_tick(double now, const std::string& living) {
  if (!deadline_ || now < *deadline_) {
    return {};
  }
  if (outcome_) {
    return {Action::finish, fmt::format("killing {}, which did not exit in time after the run's "
                                        "end (the rank has runtime.stop_grace for that)",
                                        living)};
  }
  return fail(
      fmt::format("the run did not save within runtime.stop_grace = {} of the stop signal; earlier "
                  "checkpoints are untouched",
                  exact_duration(limits_.stop_grace_seconds)));
}

}  // namespace stoker::supervisor
