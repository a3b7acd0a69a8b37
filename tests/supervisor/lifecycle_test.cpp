#include "supervisor/policy/lifecycle.hpp"

#include "supervisor/policy/time_limit.hpp"
#include "support/catch.hpp"

using namespace stoker;

namespace {

using Action = supervisor::Decision::Action;
using Deadline = supervisor::Lifecycle::Deadline;
using State = supervisor::Outcome::State;

supervisor::Lifecycle new_lifecycle(std::uint64_t max_skipped_samples = 0) {
  return supervisor::Lifecycle({2, 10, max_skipped_samples, 2});
}

supervisor::Fault rank_crash() { return {{Failure::Kind::transient, "crash"}}; }

supervisor::Fault loader_crash(std::uint64_t batches, std::optional<ipc::SampleId> sample = {}) {
  return {.failure = {Failure::Kind::transient, "crash"},
          .loader = 1,
          .sample = sample,
          .batches = batches};
}

}  // namespace

TEST_CASE("restarts are counted since the last new checkpoint") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_fault(rank_crash(), 0).action == Action::restart);
  lifecycle.on_checkpoint(5);
  CHECK(lifecycle.on_fault(rank_crash(), 0).action == Action::restart);
  lifecycle.on_checkpoint(5);
  CHECK(lifecycle.on_fault(rank_crash(), 0).action == Action::restart);
  CHECK(lifecycle.on_fault(rank_crash(), 0).action == Action::finish);
  CHECK(lifecycle.outcome().state == State::failed);
}

TEST_CASE("a loader is replaced for as long as batches arrive, and then the rank saves") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  for (const std::uint64_t batches : {1U, 2U, 3U, 4U, 4U}) {
    CHECK(lifecycle.on_fault(loader_crash(batches), 0).action == Action::carry_on);
    CHECK(lifecycle.take_due_loaders(0) == std::vector{1U});
  }
  CHECK(lifecycle.on_fault(loader_crash(4), 0).action == Action::ask_to_stop);
  CHECK(lifecycle.take_due_loaders(0).empty());
  lifecycle.on_rank_finished(lifecycle.stop_signal(), "", 1);
  CHECK(lifecycle.outcome().state == State::failed);
}

TEST_CASE("others' batches don't excuse a loader that never gets started") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  Action last = Action::carry_on;
  for (const std::uint64_t batches : {1U, 2U, 3U}) {
    supervisor::Fault fault = loader_crash(batches);
    fault.was_starting = true;
    last = lifecycle.on_fault(fault, 0).action;
  }
  CHECK(last == Action::ask_to_stop);
}

TEST_CASE("an error that is worth a retry gets ever longer pauses") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  supervisor::Fault hiccup = loader_crash(1);
  hiccup.reported = true;
  for (const double pause : {0.2, 1.0}) {
    lifecycle.on_fault(hiccup, 0);
    CHECK(lifecycle.take_due_loaders(0.9 * pause).empty());
    CHECK(lifecycle.take_due_loaders(1.1 * pause).size() == 1);
  }
}

TEST_CASE("a sample is condemned for two losses in one pass") {
  supervisor::Lifecycle lifecycle = new_lifecycle(5);
  CHECK_FALSE(lifecycle.on_fault(loader_crash(1, {{0, 7, 0}}), 0).bans_sample);
  CHECK_FALSE(lifecycle.on_fault(loader_crash(1, {{0, 7, 1}}), 0).bans_sample);
  CHECK(lifecycle.on_fault(loader_crash(1, {{0, 7, 1}}), 0).bans_sample);
}

TEST_CASE("a loader that survives its kill costs a restart") {
  supervisor::Fault stuck = loader_crash(1);
  stuck.survives_kill = true;
  CHECK(new_lifecycle().on_fault(stuck, 0).action == Action::restart);
}

TEST_CASE("a permanent error is not retried") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_fault({bad_input("wrong"), 0}, 0).action == Action::finish);
  CHECK(lifecycle.outcome().blames_input);
}

TEST_CASE("a rank's error costs one more attempt, which only saves the steps before the error") {
  supervisor::Lifecycle lifecycle({.stop_grace_seconds = 10, .saves_before_failing = true});
  supervisor::Fault error{.failure = failed("first"), .finished_step = 9, .can_be_saved = true};
  lifecycle.on_checkpoint(4);
  SECTION("unless they are saved already") {
    lifecycle.on_checkpoint(9);
    CHECK(lifecycle.on_fault(error, 0).action == Action::finish);
    CHECK(lifecycle.outcome().reason == "first");
  }
  SECTION("and no further attempt if that one fails too") {
    CHECK(lifecycle.on_fault(error, 0).action == Action::restart);
    CHECK((lifecycle.recovery().only_saves && lifecycle.recovery().lost_step == 9));
    error.failure = failed("second");
    CHECK(lifecycle.on_fault(error, 0).action == Action::finish);
    CHECK(lifecycle.outcome().reason ==
          "first\nSteps 5 to 9 are not saved, since making them again has failed too: second");
  }
}

TEST_CASE("a deadline that is missed twice after the same step is not tried a third time") {
  supervisor::Lifecycle lifecycle({.max_restarts = 9});
  supervisor::Fault late = rank_crash();
  late.cause = supervisor::Fault::Cause::deadline;
  for (const std::uint64_t step : {3U, 5U, 3U}) {
    late.finished_step = step;
    CHECK(lifecycle.on_fault(late, 0).action == Action::restart);
  }
  CHECK(lifecycle.on_fault(late, 0).action == Action::finish);
}

TEST_CASE("a repeated stop request doesn't extend the grace") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_stop_request(15, "", 100).action == Action::ask_to_stop);
  CHECK(lifecycle.on_stop_request(2, "", 109).action == Action::carry_on);
  CHECK(lifecycle.passed_deadline(109.9, true) == Deadline::none);
  CHECK(lifecycle.passed_deadline(110, true) == Deadline::save);
}

TEST_CASE("a loader gets the grace to shut down, but not to finish a sample") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  lifecycle.on_rank_finished(0, "", 1);
  lifecycle.on_rank_exited(2);
  CHECK(lifecycle.passed_deadline(8, false) == Deadline::unneeded_loaders);
  CHECK(lifecycle.passed_deadline(8, true) == Deadline::none);
  CHECK(lifecycle.passed_deadline(11, true) == Deadline::exit);
}

TEST_CASE("the time limit leaves room for the longest save so far") {
  supervisor::TimeLimit limit(3600, 120);
  CHECK_FALSE(limit.is_due(3479));
  CHECK(limit.is_due(3480));
  limit.note_save(200);
  limit.note_save(1);
  limit.note_step(10);
  CHECK_FALSE(limit.is_due(3179));
  CHECK(limit.is_due(3180));
  CHECK_FALSE(supervisor::TimeLimit(0, 120).is_due(1e9));
}
