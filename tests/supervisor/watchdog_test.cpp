#include "supervisor/watchdog.hpp"

#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("the culprit is the one that is stuck, not the one that waits for it") {
  using enum stoker::link::Phase;
  supervisor::Watchdog watchdog(10, 100);
  CHECK_FALSE(watchdog.observe({{waiting_for_data, 1}, {reading, 1}}, 0));
  CHECK_FALSE(watchdog.observe({{waiting_for_data, 1}, {reading, 2}}, 50));
  CHECK_FALSE(watchdog.observe({{waiting_for_data, 1}, {reading, 2}}, 60));
  CHECK(watchdog.observe({{waiting_for_data, 1}, {reading, 2}}, 61).value().culprit == 1U);
}

TEST_CASE("saving has a deadline of its own") {
  using enum stoker::link::Phase;
  supervisor::Watchdog watchdog(10, 100);
  watchdog.observe({{waiting_for_save, 1}, {saving, 1}}, 0);
  CHECK_FALSE(watchdog.observe({{waiting_for_save, 1}, {saving, 1}}, 99));
  CHECK(watchdog.observe({{waiting_for_save, 1}, {saving, 1}}, 101).value().in_setup);
}

TEST_CASE("all waiting is a stall without a culprit") {
  using enum stoker::link::Phase;
  supervisor::Watchdog watchdog(10, 100);
  watchdog.observe({{waiting_for_data, 1}, {idle, 1}}, 0);
  CHECK_FALSE(watchdog.observe({{waiting_for_data, 1}, {idle, 1}}, 11).value().culprit);
}
