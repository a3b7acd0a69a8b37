#include "data/order/shuffle.hpp"

#include <rapidcheck.h>

#include <cmath>
#include <map>
#include <set>

#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("a shuffle is a permutation") {
  CHECK(rc::check([](std::uint64_t key) {
    const auto count = *rc::gen::inRange<std::uint64_t>(1, 1100);
    const data::Shuffle shuffle(key, count);
    std::set<std::uint64_t> seen;
    for (std::uint64_t position = 0; position < count; ++position) {
      seen.insert(shuffle(position));
      RC_ASSERT(shuffle.position_of(shuffle(position)) == position);
    }
    RC_ASSERT(seen.size() == count);
    RC_ASSERT(*seen.rbegin() == count - 1);
  }));
}

TEST_CASE("all orders of a tiny set are about equally likely") {
  constexpr int each = 200;
  std::map<std::uint64_t, int> counts;
  for (std::uint64_t key = 0; key < std::uint64_t{24} * each; ++key) {
    const data::Shuffle shuffle(key, 4);
    ++counts[shuffle(0) * 16 + shuffle(1) * 4 + shuffle(2)];
  }
  double chi_square = 0;
  for (const auto& [order, count] : counts) {
    chi_square += std::pow(count - each, 2) / each;
  }
  CHECK(counts.size() == 24);
  CHECK(chi_square < 50);  // with 23 degrees of freedom, p = 0.001
}

TEST_CASE("neighbours in a large shuffle come from all over the set") {
  constexpr std::uint64_t count = 60'000;
  const data::Shuffle shuffle(1, count);
  double distance = 0;
  for (std::uint64_t position = 1; position < count; ++position) {
    distance += std::abs(static_cast<double>(shuffle(position)) -
                         static_cast<double>(shuffle(position - 1))) /
                count / count;
  }
  CHECK(std::abs(distance - 1.0 / 3) < 0.005);
}

TEST_CASE("the order is part of the stored format") {
  const data::Shuffle shuffle(7, 1'000'000'000'000);
  CHECK(shuffle(0) == 129971329796);
}
