#include "supervisor/policy/script_watchdog.hpp"

#include <functional>
#include <map>

#include "support/catch.hpp"

using stoker::supervisor::IdleTimes;
using stoker::supervisor::ScriptWatchdog;

namespace {

using Findings = std::map<int, ScriptWatchdog::Finding>;

// Observes once a second, with a limit of 600 s, and returns the findings by their time.
Findings findings_over(int seconds, const std::function<IdleTimes(double now)>& idle_at) {
  ScriptWatchdog watchdog(600);
  Findings findings;
  for (int now = 0; now <= seconds; ++now) {
    if (const auto finding = watchdog.observe(idle_at(now))) {
      findings[now] = *finding;
    }
  }
  return findings;
}

}  // namespace

TEST_CASE("a script's watchdog ends only what stands still in silence") {
  using enum ScriptWatchdog::Finding;
  CHECK(findings_over(601, [](double now) {
          return IdleTimes{now, now, now, now};
        }) == Findings{{31, stands_still}, {601, hangs}});
  CHECK(findings_over(9999, [](double now) {
          return IdleTimes{now, 0, now, now};
        }) == Findings{{31, stands_still}});
  CHECK(findings_over(9999, [](double now) {
          return IdleTimes{now, now, 0, 0};
        }) == Findings{{601, moves_without_progress}});
  CHECK(findings_over(9999, [](double now) { return IdleTimes{now, 0, 0, 0}; }).empty());
}

TEST_CASE("a helper that works and prints can't hide that the ranks stand still") {
  CHECK(findings_over(9999, [](double now) {
          return IdleTimes{now, 0, 0, now};
        }) == Findings{{601, ScriptWatchdog::Finding::moves_without_progress}});
}

TEST_CASE("each hang is found once, if the script goes on with a new loader") {
  using enum ScriptWatchdog::Finding;
  const auto hanging = [](double now) {
    const double still = static_cast<int>(now) % 700;
    return IdleTimes{still, still, still, still};
  };
  CHECK(findings_over(1399, hanging) ==
        Findings{{31, stands_still}, {601, hangs}, {731, stands_still}, {1301, hangs}});
}

TEST_CASE("a pause that comes again is warned of only once") {
  const auto pausing = [](double now) {
    const double still = static_cast<int>(now) % 50;
    return IdleTimes{still, still, still, still};
  };
  CHECK(findings_over(999, pausing) == Findings{{31, ScriptWatchdog::Finding::stands_still}});
}
