#include "supervisor/policy/restart_check.hpp"

#include "support/catch.hpp"

using namespace stoker;

namespace {

// Feeds a check with an attempt's records, and keeps what the check says.
struct CheckedRun {
  void prefetcher(const Value& record) {
    for (const Value& finding : check.observe(record)) {
      if (finding["type"] == Value("log")) {
        said.push_back(finding["level"].text() + ": " + finding["text"].text());
      }
    }
  }

  void train(int first, int last, double shift = 0) {
    for (int step = first; step <= last; ++step) {
      prefetcher(Value::table({{"type", "metrics"},
                               {"step", step},
                               {"set", "train"},
                               {"values", Value::table({{"train/loss", step + shift}})}}));
    }
  }

  void restart_from(int step) {
    prefetcher(Value::table({{"type", "start"}}));
    prefetcher(Value::table({{"type", "rewind"}, {"step", step}}));
  }

  Value status() const {
    Value found;
    check.describe_in(found);
    return found;
  }

  supervisor::RestartCheck check;
  std::vector<std::string> said{};
};

}  // namespace

TEST_CASE("a GPU's differences are explained once, and calmly") {
  CheckedRun run{supervisor::RestartCheck({.is_nondeterministic = true})};
  run.train(1, 5);
  for (const double shift : {1e-7, 2e-7}) {
    run.restart_from(2);
    run.train(3, 5, shift);
  }
  REQUIRE(run.said.size() == 1);
  CHECK(run.said[0].starts_with("info: "));
  CHECK(run.said[0].ends_with("set runtime.deterministic = true"));
  CHECK(run.status() == Value::table({{"exact", false}, {"redone_steps", 6}, {"inexact_step", 3}}));
}

TEST_CASE("a difference that begins long after the checkpoint is still found") {
  CheckedRun run;
  run.train(1, 50'000);
  run.restart_from(0);
  run.train(1, 40'000);
  run.train(40'001, 60'000, 0.5);
  CHECK(run.status()["inexact_step"] == Value(50'000));
  CHECK(run.status()["redone_steps"] == Value(50'000));
}

TEST_CASE("after an inexact restart, the next one is compared with the newer losses") {
  CheckedRun run;
  run.train(1, 9);
  run.restart_from(2);
  run.train(3, 5, 0.5);
  run.restart_from(2);
  run.train(3, 12, 0.5);
  REQUIRE(run.said.size() == 2);
  CHECK(run.said[1].starts_with("info: the restart from step 2 is exact"));
  CHECK(run.status()["exact"] == Value(false));
}
