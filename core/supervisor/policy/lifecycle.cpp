#include "supervisor/policy/lifecycle.hpp"

#include <fmt/core.h>

#include <cmath>
#include <csignal>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"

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

Decision Lifecycle::on_stop_request(int signal, const std::string& reason, double now) {
  // One request often comes several times: a scheduler signals every process.
  if (stop_signal_ != 0 || outcome_) {
    return {};
  }
  stop_signal_ = signal;
  stop_reason_ = reason;
  deadline_ = now + limits_.stop_grace_seconds;
  return {Action::ask_to_stop};
}

void Lifecycle::on_checkpoint(std::uint64_t step) {
  if (step > saved_step_) {
    saved_step_ = step;
    restarts_in_a_row_ = 0;
  }
}

void Lifecycle::on_snapshot(std::uint64_t step, bool is_past_failure) {
  snapshot_step_ = step;
  restarts_in_a_row_ = is_past_failure ? 0 : restarts_in_a_row_;
}

void Lifecycle::on_rank_finished(int signal, const std::string& reason, double now) {
  if (outcome_) {
    return;
  }
  if (signal == 0) {
    outcome_ = {Outcome::State::completed, 0, reason};
  } else {
    outcome_ = pending_failure_.value_or(
        Outcome{Outcome::State::stopped, signal, signal == stop_signal_ ? stop_reason_ : ""});
  }
  shorten_deadline(now + limits_.stop_grace_seconds);
}

Decision Lifecycle::on_fault(const Fault& fault, double now) {
  // After the last checkpoint nothing can make the run a failure. A rank that is stopping needs no
  // loader to save its checkpoint.
  if (outcome_ || (fault.loader && stop_signal_ != 0)) {
    return {Action::carry_on, "the run no longer needs it"};
  }
  if (fault.can_be_saved && !recovery_.only_saves) {
    recovery_.lost_step = fault.finished_step;
  }
  if (stop_signal_ != 0 || fault.failure.kind() != Failure::Kind::transient) {
    return give_up(fault, "", now);
  }
  const bool skips = limits_.max_skipped_samples > 0;
  if (!fault.sample || (!skips && limits_.max_restarts == 0)) {
    return recover(fault, now);
  }

  const std::uint64_t failures_allowed = skips ? 1 : limits_.max_restarts;
  if (++sample_failures_[*fault.sample] <= failures_allowed) {
    return recover(fault, now);
  }
  // A reader that reaches a banned sample skips it, or saves and then fails at that step.
  banned_.insert({fault.sample->set, fault.sample->index, 0});
  if (skips && banned_.size() > limits_.max_skipped_samples) {
    return give_up(fault,
                   fmt::format("giving up, since more than data.max_skipped_samples = {} are bad",
                               limits_.max_skipped_samples),
                   now);
  }
  if (sample_failures_[*fault.sample] > failures_allowed + 1) {  // the ban has had no effect
    return recover(fault, now);
  }
  restarts_in_a_row_ = 0;
  for (Loader& loader : loaders_) {
    loader.losses_in_a_row = 0;
  }
  const char* consequence =
      skips ? "that sample will be skipped" : "the run will save and fail when it gets there";
  Decision decision{Action::carry_on, consequence};
  if (fault.loader && !fault.survives_kill) {
    loaders_.at(*fault.loader).due = now;
  } else {
    decision = start_over(consequence);
  }
  decision.bans_sample = true;
  return decision;
}

Decision Lifecycle::recover(const Fault& fault, double now) {
  // A loader that survives SIGKILL might yet write to its slot, so the ring must be replaced too.
  return fault.loader && !fault.survives_kill ? replace(fault, now) : restart(fault, now);
}

Decision Lifecycle::restart(const Fault& fault, double now) {
  // Code that is too slow would be too slow in every further attempt.
  if (fault.cause == Fault::Cause::deadline &&
      std::exchange(timed_out_step_, fault.finished_step) == fault.finished_step) {
    return give_up(fault, "giving up, since the last attempt timed out there too", now);
  }
  if (restarts_in_a_row_ >= limits_.max_restarts) {
    return give_up(fault,
                   fmt::format("giving up after {} without getting further (runtime.max_restarts)",
                               counted(restarts_in_a_row_, "restart")),
                   now);
  }
  const bool has_checkpoint = saved_step_ > 0 || limits_.starts_from_checkpoint;
  const char* origin = snapshot_step_ > saved_step_ ? " from the last snapshot"
                       : has_checkpoint             ? " from the last checkpoint"
                                                    : "";
  return start_over(fmt::format("restarting{} ({} of at most {})", origin, ++restarts_in_a_row_,
                                limits_.max_restarts));
}

Decision Lifecycle::start_over(std::string consequence) {
  loaders_.assign(loaders_.size(), {});
  rank_exit_time_.reset();
  return {Action::restart, std::move(consequence)};
}

Decision Lifecycle::replace(const Fault& fault, double now) {
  Loader& loader = loaders_.at(*fault.loader);
  if (std::exchange(loader.batches_at_last_loss, fault.batches) != fault.batches &&
      !fault.was_starting) {
    loader.losses_in_a_row = 0;
  }
  // Every loader may fail on a bad sample before any sample has failed twice and been banned.
  const bool may_be_skipped = fault.sample && limits_.max_skipped_samples > 0;
  if (loader.losses_in_a_row >= limits_.max_restarts + (may_be_skipped ? limits_.loaders : 0)) {
    return give_up(fault,
                   fmt::format("giving up after {} without a new batch (runtime.max_restarts)",
                               counted(loader.losses_in_a_row, "replacement")),
                   now);
  }
  // An error that a plugin reports as transient, such as a server outage, needs time to pass.
  constexpr double longest_pause_seconds = 30;
  const double pause =
      fault.reported ? std::min(std::pow(5.0, static_cast<double>(loader.losses_in_a_row)) / 5,
                                longest_pause_seconds)
                     : 0;
  ++loader.losses_in_a_row;
  loader.due = now + pause;
  return {Action::carry_on,
          pause > 0 ? "replacing it in " + rough_duration(pause) : "replacing it"};
}

Decision Lifecycle::give_up(const Fault& fault, const std::string& why, double now) {
  const Outcome failure = pending_failure_.value_or(
      Outcome{Outcome::State::failed, 0, fault.failure.what() + (why.empty() ? "" : "; " + why),
              fault.failure.kind() == Failure::Kind::input});
  if (fault.loader && fault.batches > 0) {
    pending_failure_ = failure;
    on_stop_request(SIGTERM, "", now);
    return {Action::ask_to_stop, "the run will save and fail"};
  }
  // The failed rank's state may be half changed, and other ranks may wait for it in a collective.
  // So the steps are redone, which gives exactly the state from before the failure.
  if (limits_.saves_before_failing && !pending_failure_ && stop_signal_ == 0 &&
      fault.can_be_saved && fault.cause != Fault::Cause::outside &&
      fault.finished_step > saved_step_) {
    pending_failure_ = failure;
    recovery_.only_saves = true;
    return start_over(fmt::format(
        "the run will train up to step {} again, save there, and then fail", fault.finished_step));
  }
  outcome_ = failure;
  if (recovery_.only_saves && saved_step_ < recovery_.lost_step) {
    outcome_->reason += fmt::format(
        "\nSteps {} to {} are not saved, since making them again has failed too: {}",
        std::max(saved_step_, snapshot_step_) + 1, recovery_.lost_step, fault.failure.what());
  }
  shorten_deadline(now + limits_.stop_grace_seconds);
  // A rank that has reported its error goes on to shut down cleanly.
  const bool is_orderly = fault.reported && !fault.loader && !fault.survives_kill;
  return {is_orderly ? Action::carry_on : Action::finish, "the run fails"};
}

Decision Lifecycle::on_changed_by_sanity_check() {
  recovery_.skips_sanity_check = true;
  return outcome_ ? Decision{} : start_over("");
}

void Lifecycle::on_rank_exited(double now) { rank_exit_time_ = rank_exit_time_.value_or(now); }

void Lifecycle::shorten_deadline(double to) { deadline_ = std::min(deadline_.value_or(to), to); }

Decision Lifecycle::on_all_exited() {
  return on_abort("the run's processes ended without a result");
}

Decision Lifecycle::on_abort(const std::string& reason) {
  if (!outcome_) {
    outcome_ = pending_failure_.value_or(Outcome{Outcome::State::failed, 0, reason});
  }
  return {Action::finish};
}

std::vector<unsigned> Lifecycle::take_due_loaders(double now) {
  std::vector<unsigned> due;
  for (unsigned number = 0; number < loaders_.size() && stop_signal_ == 0 && !outcome_; ++number) {
    if (loaders_[number].due && *loaders_[number].due <= now) {
      loaders_[number].due.reset();
      due.push_back(number);
    }
  }
  return due;
}

Lifecycle::Deadline Lifecycle::passed_deadline(double now, bool any_is_shutting_down) const {
  // A loader may be busy with a slow sample that nobody needs any more.
  constexpr double unneeded_seconds = 2;
  if (outcome_ && rank_exit_time_ && !any_is_shutting_down &&
      now >= std::min(*rank_exit_time_ + unneeded_seconds, deadline_.value_or(now))) {
    return Deadline::unneeded_loaders;
  }
  if (deadline_ && now >= *deadline_) {
    return outcome_ ? Deadline::exit : Deadline::save;
  }
  return Deadline::none;
}

}  // namespace stoker::supervisor
