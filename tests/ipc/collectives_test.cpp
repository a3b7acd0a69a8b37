#include "ipc/collectives.hpp"

#include <memory>

#include "support/catch.hpp"

using namespace stoker;

namespace {

using CollectiveKind = ipc::Collective::Kind;

ipc::History history_of(unsigned rank, const std::vector<std::uint64_t>& counts) {
  const auto log = std::make_unique<ipc::CollectiveLog>();
  for (const std::uint64_t count : counts) {
    log->complete(log->issue({count, 1, CollectiveKind::all_reduce, 2, 32}, 9));
  }
  return unpack<ipc::History>(pack(ipc::History{rank, log->latest()})).value();
}

}  // namespace

TEST_CASE("ranks that are only ahead of each other don't differ") {
  CHECK_FALSE(
      ipc::find_mismatch({history_of(0, {1, 2, 3}), history_of(1, {1}), history_of(2, {})}));
}

TEST_CASE("the first difference is put down to the odd rank out") {
  const ipc::Mismatch found = ipc::find_mismatch({history_of(0, {1, 5, 7}),
                                                  history_of(1, {1, 2, 3}), history_of(2, {1, 2})})
                                  .value();
  CHECK(found.rank == 0);
  CHECK(found.text.find("as number 2, at step 9, rank 0 issued an all-reduce (sum) of 5 float32") !=
        std::string::npos);
}

TEST_CASE("a difference that has left the log is still noticed") {
  std::vector<std::uint64_t> counts(1000, 4);
  const ipc::History usual = history_of(0, counts);
  counts[3] = 5;
  CHECK(ipc::find_mismatch({usual, history_of(1, counts)}).value().text.find("before number 873") !=
        std::string::npos);
}

TEST_CASE("a long history keeps its end, in order") {
  std::vector<std::uint64_t> counts(1000, 4);
  const ipc::History usual = history_of(0, counts);
  CHECK(usual.latest.back().number == 1000);
  CHECK(usual.latest.front().number == 1001 - usual.latest.size());
  counts[990] = 5;
  CHECK(ipc::find_mismatch({usual, history_of(1, counts)}).value().text.find("number 991") !=
        std::string::npos);
}
