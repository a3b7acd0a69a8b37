#include "supervisor/watching/watchdog.hpp"

#include "support/catch.hpp"

using namespace stoker;

namespace {

using Observations = std::vector<supervisor::Watchdog::Observation>;

// Looks once a second.
class WatchedRun {
 public:
  // The first stall in that time, which then ends it.
  std::optional<supervisor::Watchdog::Stall> stand(const Observations& observations, int seconds) {
    for (; seconds > 0; --seconds) {
      if (auto stall = watchdog_.observe(observations, now_++)) {
        return stall;
      }
    }
    return std::nullopt;
  }

  bool steps_quietly(int steps, int seconds_each) {
    bool quiet = true;
    for (; steps > 0; --steps) {
      quiet = !stand(next_step(), seconds_each) && quiet;
    }
    return quiet;
  }

  Observations next_step() { return {{ipc::Phase::training, ++progress_}}; }

 private:
  supervisor::Watchdog watchdog_{600, 1800};
  double now_ = 0;
  std::uint64_t progress_ = 0;
};

}  // namespace

TEST_CASE("the culprit is the one that is stuck, not the one that waits for it") {
  const Observations stuck{{ipc::Phase::waiting_for_data, 1}, {ipc::Phase::reading, 1}};
  WatchedRun run;
  const auto slow = run.stand(stuck, 1000).value();
  CHECK((slow.culprit == 1U && !slow.is_hang));
  const auto hang = run.stand(stuck, 1000).value();
  CHECK((hang.culprit == 1U && hang.is_hang && hang.seconds == 601));
  CHECK_FALSE(run.stand(stuck, 1000));
}

TEST_CASE("the warning comes at ten times the usual step") {
  for (const auto& [usual, warning] : {std::pair(1, 11), {20, 201}, {50, 301}}) {
    WatchedRun run;
    CHECK(run.steps_quietly(5, usual));
    CHECK(run.stand(run.next_step(), 1000).value().seconds == warning);
  }
}

TEST_CASE("a stall that has ended once is not warned of again, but a longer one is") {
  WatchedRun run;
  CHECK(run.steps_quietly(50, 1));
  const Observations slow = run.next_step();
  CHECK(run.stand(slow, 30));
  run.stand(slow, 18);
  CHECK(run.steps_quietly(100, 1));
  CHECK(run.steps_quietly(1, 30));
  CHECK(run.stand(run.next_step(), 60));
}

TEST_CASE("work that is too fast to be seen sets the pace too") {
  WatchedRun run;
  run.stand({{ipc::Phase::training, 1}, {ipc::Phase::idle, 1}}, 1);
  run.stand({{ipc::Phase::training, 2}, {ipc::Phase::idle, 40}}, 1);
  CHECK(run.stand({{ipc::Phase::waiting_for_data, 3}, {ipc::Phase::reading, 50}}, 100)
            .value()
            .seconds == 6);
}

TEST_CASE("saving has a deadline of its own") {
  const Observations saving{{ipc::Phase::waiting_for_save, 1}, {ipc::Phase::saving, 1}};
  WatchedRun run;
  CHECK_FALSE(run.stand(saving, 2000).value().is_hang);
  CHECK(run.stand(saving, 2000).value().seconds == 1801);
}

TEST_CASE("a stopped process is to blame even if it was waiting, from when it was stopped") {
  WatchedRun run;
  for (std::uint64_t step = 0; step < 1000; ++step) {
    CHECK_FALSE(run.stand({{ipc::Phase::training, step}, {ipc::Phase::idle, 1}}, 1));
  }
  const Observations stopped{{ipc::Phase::waiting_for_data, 1}, {ipc::Phase::idle, 1, true}};
  CHECK(run.stand(stopped, 1000).value().seconds == 6);
  CHECK(run.stand(stopped, 1000).value().culprit == 1U);
}

TEST_CASE("when all wait, nobody is blamed, and the time is counted") {
  supervisor::Watchdog watchdog(10, 10);
  std::vector<supervisor::Watchdog::Observation> seen{{ipc::Phase::waiting_for_data, 1},
                                                      {ipc::Phase::idle, 1}};
  CHECK_FALSE(watchdog.observe(seen, 1));
  CHECK_FALSE(watchdog.observe(seen, 100));
  CHECK(watchdog.quiet_seconds(100) == 99);
  ++seen.back().progress;
  watchdog.observe(seen, 101);
  CHECK(watchdog.quiet_seconds(101) == 0);
}
