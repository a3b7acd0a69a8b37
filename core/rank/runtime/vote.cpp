#include "rank/runtime/vote.hpp"

namespace stoker::runtime {
namespace {

template <class T>
void append_all(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

void Vote::merge(const Vote& other) {
  next.rows += other.next.rows;
  next.fewest_rows = std::min(next.fewest_rows, other.next.fewest_rows);
  if (other.next.most_rows > next.most_rows) {
    next.most_rows = other.next.most_rows;
    next.fullest_rank = other.next.fullest_rank;
  }
  append_all(next.skipped, other.next.skipped);
  stop_signal = stop_signal != 0 ? stop_signal : other.stop_signal;
  if (!next.failure) {
    next.failure = other.next.failure;
    next.failed_rank = other.next.failed_rank;
  }
  invariant(results.size() == other.results.size(), "all ranks report on the same batches");
  for (std::size_t at = 0; at < results.size(); ++at) {
    results[at].sums.add(other.results[at].sums);
    append_all(results[at].non_finite_ranks, other.results[at].non_finite_ranks);
    results[at].skipping_ranks += other.results[at].skipping_ranks;
  }
  wants_save = wants_save || other.wants_save;
  if (other.finish && (!finish || other.finish->step < finish->step)) {
    finish = other.finish;
  }
  append_all(wait_times, other.wait_times);
}

}  // namespace stoker::runtime
