#include "supervisor/watching/trend.hpp"

#include <cstdint>
#include <functional>

#include "support/catch.hpp"

using namespace stoker;

namespace {

// The largest growth that was seen at any time.
std::uint64_t growth_seen(std::uint64_t samples,
                          const std::function<std::uint64_t(std::uint64_t)>& value_at) {
  supervisor::Trend trend;
  std::uint64_t largest = 0;
  for (std::uint64_t time = 0; time < samples; ++time) {
    trend.add({static_cast<double>(time), value_at(time)});
    largest = std::max(largest, trend.steady_growth().value_or(supervisor::Trend::Growth{}).amount);
  }
  CHECK(trend.outline().front().time == 0);
  CHECK(trend.outline().size() < 20);
  return largest;
}

}  // namespace

TEST_CASE("a leak shows, be it fast, slow, late or noisy") {
  CHECK(growth_seen(10, [](auto time) { return 100 * time; }) >= 500);
  CHECK(growth_seen(5000, [](auto time) { return time / 10; }) >= 250);
  CHECK(growth_seen(5000, [](auto time) { return time < 4900 ? 7 : time - 4893; }) >= 25);
  CHECK(growth_seen(5000, [](auto time) { return time + time * 7919 % 101; }) >= 2500);
}

TEST_CASE("a level, a jump and a few steps up are no leak") {
  CHECK(growth_seen(2000, [](auto /*time*/) { return 500U; }) == 0);
  CHECK(growth_seen(2000, [](auto time) { return time < 700 ? 1U : 9000U; }) == 0);
  CHECK(growth_seen(2000, [](auto time) { return 1000 * std::min<std::uint64_t>(time, 2); }) == 0);
}
