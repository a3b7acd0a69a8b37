#include "rank/runtime/vote.hpp"

#include "foundation/base/share.hpp"
#include "rank/runtime/stragglers.hpp"
#include "support/catch.hpp"

using namespace stoker;

namespace {

runtime::Vote vote_of(unsigned rank) {
  runtime::Vote vote;
  vote.next.rows = vote.next.fewest_rows = vote.next.most_rows = 3 + rank;
  vote.next.skipped = {{rank, std::string(600, 'x')}};
  vote.results.emplace_back().sums.add("loss", 2.0 * rank, 1);
  vote.finish = {"hooks.stop", "enough", 9 - rank};
  if (rank > 0) {
    vote.next.failure = bad_input("rank " + std::to_string(rank));
    vote.next.failed_rank = rank;
    vote.results.back().non_finite_ranks = {rank};
  }
  return unpack<runtime::Vote>(pack(vote)).value();
}

// Three ranks, for a second each time.
std::vector<std::string> warnings_for(const std::vector<std::vector<runtime::WaitTimes>>& rounds) {
  runtime::Stragglers stragglers;
  std::vector<std::string> warnings;
  for (const std::vector<runtime::WaitTimes>& wait_times : rounds) {
    for (int vote = 0; vote < 10; ++vote) {
      if (const auto warning = stragglers.note(wait_times)) {
        warnings.push_back(*warning);
      }
    }
  }
  return warnings;
}

}  // namespace

TEST_CASE("shares cover a batch exactly, and differ by one row at most") {
  for (std::uint64_t total = 0; total < 40; ++total) {
    for (std::uint64_t parts = 1; parts < 10; ++parts) {
      std::uint64_t next = 0;
      for (std::uint64_t part = 0; part < parts; ++part) {
        const Share share = share_of(total, part, parts);
        CHECK((share.first == std::exchange(next, next + share.count) &&
               share.count - total / parts <= 1));
      }
      CHECK(next == total);
    }
  }
}

TEST_CASE("ballots add up, and the first failure and the earliest finish win") {
  runtime::Vote agreed = vote_of(0);
  agreed.merge(vote_of(1));
  agreed.merge(vote_of(2));
  CHECK(agreed.next.rows == 12);
  CHECK((agreed.next.skipped.size() == 3 && agreed.next.skipped.back().index == 2));
  CHECK(
      (agreed.next.failed_rank == 1 && agreed.next.failure.value().kind() == Failure::Kind::input));
  CHECK(agreed.results.at(0).sums.means("train")["train/loss"].real() == 2);
  CHECK(agreed.results.at(0).non_finite_ranks == std::vector<unsigned>{1, 2});
  CHECK(agreed.finish.value().step == 7);
}

TEST_CASE("a straggler is the rank that the others keep waiting for") {
  const std::vector<runtime::WaitTimes> slow_network{{1, 0.8, 0}, {1, 0.75, 0}, {1, 0.8, 0}};
  const std::vector<runtime::WaitTimes> starved{{1, 0.6, 0}, {1, 0.6, 0}, {1, 0, 0.6}};
  CHECK(warnings_for({slow_network, slow_network, slow_network}).empty());
  CHECK(warnings_for({starved, slow_network, starved}).empty());
  const std::vector<std::string> warnings = warnings_for({starved, starved, starved});
  REQUIRE(warnings.size() == 1);
  CHECK((warnings[0].starts_with("rank 2 ") &&
         warnings[0].find("data.workers") != std::string::npos));
}
