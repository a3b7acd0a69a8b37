#include "supervisor/policy/snapshot_schedule.hpp"

#include "supervisor/policy/lifecycle.hpp"
#include "support/catch.hpp"

using namespace stoker;
using supervisor::SnapshotSchedule;

namespace {

// Two ranks each take a hundredth of a second. Returns the snapshot's number.
std::uint64_t take(SnapshotSchedule& schedule, double now, std::uint64_t step,
                   std::uint64_t other_step, bool is_sound = true) {
  const std::uint64_t number = schedule.take_request(now).value();
  CHECK(!schedule.add({{number, step}, 2, 0.01, true, ""}, now));
  CHECK(!schedule.take_request(now + 100));
  schedule.add({{number, other_step}, 2, 0.01, is_sound, ""}, now);
  return number;
}

}  // namespace

TEST_CASE("a snapshot never goes into the slot of the latest sound one") {
  SnapshotSchedule schedule(true);
  CHECK(!schedule.take_request(0));
  const std::uint64_t sound = take(schedule, 1, 5, 5);
  CHECK(take(schedule, 10, 6, 6, false) % 2 != sound % 2);
  CHECK(take(schedule, 20, 7, 8) % 2 != sound % 2);
  CHECK(schedule.latest().value().id.step == 5);
  const std::uint64_t next = take(schedule, 30, 9, 9);
  CHECK(take(schedule, 40, 10, 10) % 2 != next % 2);
}

TEST_CASE("snapshots take less than a hundredth of the time, across restarts too") {
  SnapshotSchedule schedule(true);
  schedule.take_request(0);
  take(schedule, 1, 5, 5);
  schedule.begin_attempt();
  CHECK(!schedule.take_request(2));
  CHECK(schedule.take_request(3));
}

TEST_CASE("a checkpoint supersedes the snapshots up to its step") {
  SnapshotSchedule schedule(true);
  schedule.take_request(0);
  take(schedule, 1, 5, 5);
  schedule.on_checkpoint(4, 0, 1);
  CHECK(schedule.latest());
  schedule.on_checkpoint(6, 0, 1);
  take(schedule, 10, 6, 6);
  CHECK(!schedule.latest());
}

TEST_CASE("checkpoints take the place of snapshots that don't fit") {
  SnapshotSchedule schedule(true);
  schedule.take_request(0);
  schedule.add({{schedule.take_request(1).value(), 5}, 1, 0.01, true, "too large"}, 1);
  CHECK(schedule.give_up(1));
  CHECK(!schedule.latest());
  CHECK(!schedule.take_request(1000));
  CHECK(!schedule.take_checkpoint_request(60));
  CHECK(schedule.take_checkpoint_request(61));
  schedule.on_checkpoint(9, 10, 71);
  CHECK(!schedule.take_checkpoint_request(1071));
  CHECK(schedule.take_checkpoint_request(2000));
}

TEST_CASE("only a snapshot from beyond the last failure renews the count of restarts") {
  using Action = supervisor::Decision::Action;
  supervisor::Lifecycle lifecycle({.max_restarts = 1});
  const supervisor::Fault crash{{Failure::Kind::transient, "a crash"}};
  CHECK(lifecycle.on_fault(crash, 0).action == Action::restart);
  lifecycle.on_snapshot(9, true);
  CHECK(lifecycle.on_fault(crash, 0).action == Action::restart);
  lifecycle.on_snapshot(10, false);
  CHECK(lifecycle.on_fault(crash, 0).action == Action::finish);
}

TEST_CASE("one slow snapshot does not put off the next, but two do") {
  SnapshotSchedule schedule(true);
  schedule.take_request(0);
  take(schedule, 1, 5, 5);
  schedule.add({{schedule.take_request(10).value(), 6}, 1, 1.0, true, ""}, 10);
  schedule.add({{schedule.take_request(12).value(), 7}, 1, 1.0, true, ""}, 12);
  CHECK(!schedule.take_request(112));
  CHECK(schedule.take_request(140));
}
