#include "foundation/base/units.hpp"

#include <rapidcheck.h>

#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("durations") {
  CHECK(parse_duration("500ms") == 0.5);
  CHECK(parse_duration(" 1h 30m ") == 5400);
  CHECK(parse_duration("2 Days") == 172800);
  CHECK(parse_duration("0.1m") == 6);
  CHECK(parse_duration("0") == 0);
  for (const char* wrong : {"", "10", "m", "-1s", "1h30", "infs", "nans", "1e30s", "1 fortnight"}) {
    CHECK_FALSE(parse_duration(wrong));
  }
  CHECK(exact_duration(5400) == "90m");
  CHECK(rough_duration(3725) == "1h02m");
}

TEST_CASE("sizes") {
  CHECK(parse_size("4096") == 4096U);
  CHECK(parse_size("1.5 KiB") == 1536U);
  CHECK(parse_size("2GB") == 2'000'000'000U);
  CHECK(parse_size("2G") == 2147483648U);
  for (const char* wrong : {"", "GB", "-1", "1GB2", "1 parsec", "1e30"}) {
    CHECK_FALSE(parse_size(wrong));
  }
}

TEST_CASE("exact durations and sizes read back the same") {
  CHECK(rc::check([](std::uint32_t amount, bool coarse) {
    const double seconds = amount / (coarse ? 10.0 : 1e6);
    RC_ASSERT(parse_duration(exact_duration(seconds)) == seconds);
    const std::uint64_t bytes = std::uint64_t{amount} << (coarse ? 20U : 0U);
    RC_ASSERT(parse_size(exact_size(bytes)) == bytes);
  }));
}
