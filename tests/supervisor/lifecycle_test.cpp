#include "supervisor/lifecycle.hpp"

#include "support/catch.hpp"

using namespace stoker;

namespace {

using Action = supervisor::Decision::Action;
using State = supervisor::Outcome::State;

supervisor::Lifecycle new_lifecycle() {
  return supervisor::Lifecycle({.max_restarts = 2, .stop_grace_seconds = 10});
}
Failure a_crash() { return {Failure::Kind::transient, "crash"}; }

}  // namespace

TEST_CASE("restarts are counted since the last checkpoint") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_trouble(a_crash(), false).action == Action::restart);
  lifecycle.on_checkpoint();
  CHECK(lifecycle.on_trouble(a_crash(), true).action == Action::restart);
  CHECK(lifecycle.on_trouble(a_crash(), false).action == Action::restart);
  CHECK(lifecycle.on_trouble(a_crash(), false).action == Action::finish);
  CHECK(lifecycle.outcome().state == State::failed);
}

TEST_CASE("a permanent error is not retried") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_trouble(bad_input("wrong"), true).action == Action::finish);
  CHECK(lifecycle.outcome().blames_input);
}

TEST_CASE("a repeated stop request doesn't extend the grace") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  CHECK(lifecycle.on_stop_request(15, 100).action == Action::ask_to_stop);
  CHECK(lifecycle.on_stop_request(2, 109).action == Action::carry_on);
  CHECK(lifecycle.on_tick(109.9, "").action == Action::carry_on);
  CHECK(lifecycle.on_tick(110, "").action == Action::finish);
  CHECK(lifecycle.outcome().state == State::failed);
}

TEST_CASE("while stopping, a lost loader costs nothing and a lost rank is not restarted") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  lifecycle.on_stop_request(15, 0);
  CHECK(lifecycle.on_trouble(a_crash(), true).action == Action::carry_on);
  CHECK(lifecycle.on_trouble(a_crash(), false).action == Action::finish);
}

TEST_CASE("nothing after the last checkpoint changes the outcome") {
  supervisor::Lifecycle lifecycle = new_lifecycle();
  lifecycle.on_rank_finished(0, "", 1);
  CHECK(lifecycle.on_stop_request(15, 2).action == Action::carry_on);
  CHECK(lifecycle.on_tick(8, "rank 0").action == Action::carry_on);
  lifecycle.on_rank_exited(3);
  CHECK(support::mentions(lifecycle.on_tick(8, "loader 1").warning, "killing loader 1"));
  CHECK(lifecycle.on_trouble(a_crash(), false).warning == "crash");
  CHECK(lifecycle.on_abort("abort").action == Action::finish);
  CHECK(lifecycle.outcome().state == State::completed);
}
