#include "train/ballot.hpp"

#include <cstring>

namespace stoker::train {
namespace {

template <class T>
void append_all(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

void Ballot::merge(const Ballot& other) {
  offer.rows += other.offer.rows;
  offer.fewest_rows = std::min(offer.fewest_rows, other.offer.fewest_rows);
  if (other.offer.most_rows > offer.most_rows) {
    offer.most_rows = other.offer.most_rows;
    offer.fullest_rank = other.offer.fullest_rank;
  }
  append_all(offer.skipped, other.offer.skipped);
  offer.stop_signal = offer.stop_signal != 0 ? offer.stop_signal : other.offer.stop_signal;
  if (!offer.failure) {
    offer.failure = other.offer.failure;
    offer.failed_rank = other.offer.failed_rank;
  }
  invariant(accounts.size() == other.accounts.size(), "all ranks account for the same batches");
  for (std::size_t at = 0; at < accounts.size(); ++at) {
    accounts[at].tally.add(other.accounts[at].tally);
    append_all(accounts[at].spoilt_ranks, other.accounts[at].spoilt_ranks);
    accounts[at].skipping_ranks += other.accounts[at].skipping_ranks;
  }
  wants_save = wants_save || other.wants_save;
  if (other.finish && (!finish || other.finish->step < finish->step)) {
    finish = other.finish;
  }
  append_all(paces, other.paces);
}

}  // namespace stoker::train
