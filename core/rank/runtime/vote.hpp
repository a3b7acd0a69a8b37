// A vote is what a rank tells the others between two batches. All ranks merge all votes in the same
// order, so they reach the same decisions and bit-identical sums.
#pragma once

#include <optional>
#include <vector>

#include "data/ring/batch_view.hpp"
#include "host/plugin/services.hpp"
#include "rank/runtime/metric_sums.hpp"

namespace stoker::runtime {

struct NextBatch {
  std::uint64_t rows = 0;
  std::uint64_t fewest_rows = 0;  // of any rank
  std::uint64_t most_rows = 0;
  unsigned fullest_rank = 0;
  std::vector<data::BatchView::Skipped> skipped;
  std::optional<Failure> failure;
  unsigned failed_rank = 0;

  STOKER_MEMBERS(rows, fewest_rows, most_rows, fullest_rank, skipped, failure, failed_rank)
};

struct BatchResult {
  MetricSums sums;
  std::vector<unsigned> non_finite_ranks;  // ranks whose own loss was not finite
  unsigned skipping_ranks = 0;             // how many ranks have made no update

  STOKER_MEMBERS(sums, non_finite_ranks, skipping_ranks)
};

// Seconds since the rank's last vote: in all, waiting for other ranks, and waiting for data.
struct WaitTimes {
  double elapsed = 0;
  double for_ranks = 0;
  double for_data = 0;
};

struct Vote {
  NextBatch next;
  std::vector<BatchResult> results;  // oldest first; the same count on every rank
  int stop_signal = 0;
  bool wants_save = false;
  std::uint64_t snapshot_request = 0;  // only rank 0's counts
  std::optional<plugin::EarlyFinish> finish;
  std::vector<WaitTimes> wait_times;  // by rank

  // Merges in the vote of the next higher rank.
  void merge(const Vote& other);

  STOKER_MEMBERS(next, results, stop_signal, wants_save, snapshot_request, finish, wait_times)
};

}  // namespace stoker::runtime
