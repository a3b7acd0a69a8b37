#include "storage/checkpoint/retention.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("what is kept step by step is what hindsight would keep") {
  CHECK(rc::check([](bool higher_is_better) {
    const auto scores = *rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 8));
    const checkpoint::Retention::Policy policy{*rc::gen::inRange<std::size_t>(1, 4),
                                               *rc::gen::inRange<std::size_t>(0, 4),
                                               higher_is_better};
    checkpoint::Retention retention(policy, {});
    std::set<std::uint64_t> present;
    std::set<std::uint64_t> expected;
    std::set<std::pair<int, std::uint64_t>> ranking;
    for (std::uint64_t step = 0; step < scores.size(); ++step) {
      const bool pinned = step % 10 == 9;
      present.insert(step);
      for (const std::uint64_t unwanted : retention.admit({step, scores[step], pinned})) {
        RC_ASSERT(present.erase(unwanted) == 1U);
      }
      ranking.emplace(higher_is_better ? -scores[step] : scores[step], step);
      if (pinned || step + policy.keep_last >= scores.size()) {
        expected.insert(step);
      }
    }
    std::for_each_n(ranking.begin(), std::min(policy.keep_best, ranking.size()),
                    [&](const auto& ranked) { expected.insert(ranked.second); });
    RC_ASSERT(present == expected);
  }));
}

TEST_CASE("a tie or a NaN is no new best, but a step doesn't compete with itself") {
  const checkpoint::Retention retention({1, 1, false}, {{5, 2.0}});
  CHECK(retention.would_be_best(6, 1.9));
  CHECK(retention.would_be_best(5, 2.0));
  CHECK_FALSE(retention.would_be_best(6, 2.0));
  CHECK_FALSE(retention.would_be_best(6, NAN));
}
