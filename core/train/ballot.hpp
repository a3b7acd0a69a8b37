// What a rank tells the others between two batches. All ranks merge all ballots in the same order,
// and so come to the same decisions and the same bits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/batch_view.hpp"
#include "plugin/services.hpp"
#include "train/tally.hpp"

namespace stoker::train {

// Of the batch that comes next.
struct Offer {
  std::uint64_t rows = 0;
  std::uint64_t fewest_rows = 0;  // of any rank
  std::uint64_t most_rows = 0;
  unsigned fullest_rank = 0;
  std::vector<data::BatchView::Skipped> skipped;
  int stop_signal = 0;
  std::optional<Failure> failure;
  unsigned failed_rank = 0;

  STOKER_MEMBERS(rows, fewest_rows, most_rows, fullest_rank, skipped, stop_signal, failure,
                 failed_rank)
};

// Of a batch that has been run.
struct Account {
  Tally tally;
  std::vector<unsigned> spoilt_ranks;  // whose own loss was not finite
  unsigned skipping_ranks = 0;         // that have made no update

  STOKER_MEMBERS(tally, spoilt_ranks, skipping_ranks)
};

// Seconds since the rank's last ballot.
struct Pace {
  double elapsed = 0;
  double for_ranks = 0;
  double for_data = 0;
};

struct Ballot {
  Offer offer;
  std::vector<Account> accounts;  // oldest first; as many on every rank
  bool wants_save = false;
  std::optional<plugin::EarlyFinish> finish;
  std::vector<Pace> paces;  // by rank

  // With that of the next rank.
  void merge(const Ballot& other);

  STOKER_MEMBERS(offer, accounts, wants_save, finish, paces)
};

}  // namespace stoker::train
