#include "base/share.hpp"
#include "support/catch.hpp"
#include "train/ballot.hpp"
#include "train/stragglers.hpp"

using namespace stoker;

namespace {

train::Ballot ballot_of(unsigned rank) {
  train::Ballot ballot;
  ballot.offer.rows = ballot.offer.fewest_rows = ballot.offer.most_rows = 3 + rank;
  ballot.offer.skipped = {{rank, std::string(600, 'x')}};
  ballot.accounts.emplace_back().tally.add("loss", 2.0 * rank, 1);
  ballot.finish = {"hooks.stop", "enough", 9 - rank};
  if (rank > 0) {
    ballot.offer.failure = bad_input("rank " + std::to_string(rank));
    ballot.offer.failed_rank = rank;
    ballot.accounts.back().spoilt_ranks = {rank};
  }
  return unpack<train::Ballot>(pack(ballot)).value();
}

// Three ranks, for a second each time.
std::vector<std::string> warnings_for(const std::vector<std::vector<train::Pace>>& rounds) {
  train::Stragglers stragglers;
  std::vector<std::string> warnings;
  for (const std::vector<train::Pace>& paces : rounds) {
    for (int ballot = 0; ballot < 10; ++ballot) {
      if (const auto warning = stragglers.note(paces)) {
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
  train::Ballot agreed = ballot_of(0);
  agreed.merge(ballot_of(1));
  agreed.merge(ballot_of(2));
  CHECK(agreed.offer.rows == 12);
  CHECK((agreed.offer.skipped.size() == 3 && agreed.offer.skipped.back().index == 2));
  CHECK((agreed.offer.failed_rank == 1 &&
         agreed.offer.failure.value().kind() == Failure::Kind::input));
  CHECK(agreed.accounts.at(0).tally.means("train")["train/loss"].real() == 2);
  CHECK(agreed.accounts.at(0).spoilt_ranks == std::vector<unsigned>{1, 2});
  CHECK(agreed.finish.value().step == 7);
}

TEST_CASE("a straggler is the rank that the others keep waiting for") {
  const std::vector<train::Pace> slow_network{{1, 0.8, 0}, {1, 0.75, 0}, {1, 0.8, 0}};
  const std::vector<train::Pace> starved{{1, 0.6, 0}, {1, 0.6, 0}, {1, 0, 0.6}};
  CHECK(warnings_for({slow_network, slow_network, slow_network}).empty());
  CHECK(warnings_for({starved, slow_network, starved}).empty());
  const std::vector<std::string> warnings = warnings_for({starved, starved, starved});
  REQUIRE(warnings.size() == 1);
  CHECK((warnings[0].starts_with("rank 2 ") &&
         warnings[0].find("data.workers") != std::string::npos));
}
