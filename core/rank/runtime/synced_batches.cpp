#include "rank/runtime/synced_batches.hpp"

namespace stoker::runtime {

SyncedBatches::SyncedBatches(Runtime& rank, data::Plan& plan, Client& client)
    : rank_(&rank),
      plan_(&plan),
      client_(&client),
      looks_ahead_(data::looks_ahead(plan.settings.runtime)),
      source_(plan, rank),
      reports_(rank.device()) {}

void SyncedBatches::start_from(const data::Cursor& cursor) {
  next_.reset();
  source_.start_from(cursor);
}

Vote SyncedBatches::take(const data::Work& work) {
  if (!next_) {
    propose(work);
    next_ = wait_for_all();
  }
  Vote agreed = *std::exchange(next_, std::nullopt);
  // With one rank, a signal that has come since the vote can take effect at once.
  if (rank_->world().ranks() == 1) {
    agreed.stop_signal = rank_->child().board().stop_signal;
  }
  return agreed;
}

bool SyncedBatches::needs_restart() const {
  return next_ && next_->next.failure && next_->next.failure->kind() == Failure::Kind::transient;
}

void SyncedBatches::propose(const std::optional<data::Work>& work) {
  NextBatch next;
  proposed_ = nullptr;
  try {
    proposed_ = work && rank_->child().board().stop_signal == 0 ? source_.take(*work) : nullptr;
  } catch (const Failure& failure) {
    next.failure = failure;
    next.failed_rank = rank_->world().rank();
  }
  if (proposed_ != nullptr) {
    next.rows = next.fewest_rows = next.most_rows = proposed_->indices().size();
    next.fullest_rank = rank_->world().rank();
    next.skipped = proposed_->skipped();
  }
  send(std::move(next), reports_.lag());
}

void SyncedBatches::send(NextBatch next, std::size_t reports_left_unread) {
  Vote vote;
  vote.next = std::move(next);
  while (reports_.unread() > reports_left_unread) {
    vote.results.push_back(result_of(reports_.read(), rank_->world().rank()));
  }
  client_->add_to(vote);
  const double data_seconds = source_.take_waited_seconds();
  waits_.for_data += data_seconds;
  waits_.for_ranks += rank_->consensus().send(std::move(vote), data_seconds);
}

Vote SyncedBatches::wait_for_all() {
  Vote agreed = rank_->consensus().wait_for_all();
  client_->on_agreed(agreed);
  return agreed;
}

void SyncedBatches::synchronize() {
  send({}, 0);
  wait_for_all();
}

}  // namespace stoker::runtime
