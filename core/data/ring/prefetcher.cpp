#include "data/ring/prefetcher.hpp"

#include <numeric>

namespace stoker::data {

Prefetcher::Prefetcher(const Plan& plan, plugin::Services& services)
    : plan_(&plan),
      board_(&services.child->board()),
      thread_status_(services.thread_status),
      ring_(Ring::inherited(plan.ring)),
      quarantine_(plan, *services.child),
      stream_states_(plan),
      known_good_(plan.sets.size()) {}

void Prefetcher::open_datasets(plugin::Services& services) {
  if (plan_->settings.workers == 0) {
    own_maker_.emplace(*plan_, services, ring_);
  }
}

void Prefetcher::start_from(const Cursor& cursor) {
  for (; released_ < ordered_; ++released_) {
    // A loader may still be writing to the slot. After a stop request, no batch is taken any more.
    const std::size_t slot = released_ % ring_.size();
    if (!ring_.cancel(slot) && !wait_for(slot)) {
      return;
    }
  }
  taken_ = released_;
  ahead_ = cursor;
  guessed_set_.reset();
  order_ahead();
  announce();
}

void Prefetcher::confirm(const Cursor& cursor) {
  ahead_ = cursor;
  guessed_set_.reset();
  for (std::uint64_t ticket = taken_; ticket < ordered_; ++ticket) {
    const Work work = plan_->schedule.next(ahead_).value();
    guessed_set_ = work.set;
    Schedule::advance(ahead_, work);
  }
  order_ahead();
}

void Prefetcher::order_ahead() {
  for (; ordered_ < released_ + ring_.size(); ++ordered_, ++unannounced_) {
    const std::optional<Work> work = plan_->schedule.next(ahead_);
    // Reading a stream can't be undone, so don't order past a point where the stream may end.
    if (!work || guessed_set_.value_or(work->set) != work->set) {
      announce();
      return;
    }
    place_order(plan_->own_part(*work), ordered_);
    Schedule::advance(ahead_, *work);
    if (plan_->sets[work->set].is_stream) {
      guessed_set_ = work->set;
    }
  }
  // A waking loader briefly takes a core from the model, so wake it once for several orders.
  if (unannounced_ >= ring_.size() / 4) {
    announce();
  }
}

unsigned Prefetcher::address_to_shard(const Work& work, Slot& slot) {
  const plugin::SetInfo& set = plan_->sets[work.set];
  const config::Settings& settings = plan_->settings;
  if (set.shards_itself) {
    const std::uint64_t turn = work.position / set.batch_size / slot.header().shards;
    std::iota(slot.indices().begin(), slot.indices().end(),
              turn * share_of(set.batch_size, plan_->rank, settings.runtime.ranks).count);
  }
  const std::string_view state = stream_states_.find(work);
  slot.reserve(end_of_indices(work.rows) + state.size());
  std::copy(state.begin(), state.end(), slot.at<char>(end_of_indices(work.rows)));
  slot.header().given_state_bytes = state.size();
  return settings.workers == 0
             ? Ring::any_loader
             : plan_->rank * settings.workers +
                   static_cast<unsigned>((work.set + slot.header().shard) % settings.workers);
}

void Prefetcher::place_order(const Work& work, std::uint64_t ticket) {
  Slot& slot = ring_.slot(ticket % ring_.size());
  slot.reserve(end_of_indices(work.rows));
  slot.header().set = work.set;
  slot.header().pass = work.pass;
  slot.header().rows = work.rows;
  slot.header().known_good = known_good_[work.set].value_or(ipc::SampleId());
  slot.header().has_known_good = known_good_[work.set].has_value();
  slot.header().position = work.position;
  slot.header().step = work.step;
  slot.header().epoch = work.epoch;
  slot.header().shard = plan_->schedule.shard_of(work);
  slot.header().shards = plan_->schedule.shards(work.set);
  slot.header().given_state_bytes = slot.header().tries = 0;
  plan_->schedule.fill_indices(work, slot.indices());
  quarantine_.mark(work.set, slot.indices());
  ring_.order(ticket % ring_.size(), ticket,
              plan_->sets[work.set].is_stream ? address_to_shard(work, slot) : Ring::any_loader);
}

void Prefetcher::announce() {
  if (unannounced_ > 0) {
    ring_.announce(std::exchange(unannounced_, 0));
  }
}

bool Prefetcher::wait_for(std::size_t slot) {
  if (ring_.is_ready(slot)) {
    return true;
  }
  thread_status_->enter(ipc::Phase::waiting_for_data);
  announce();
  while (!ring_.await(slot)) {
    if (board_->stop_signal != 0) {
      return false;
    }
  }
  return true;
}

BatchView* Prefetcher::take(const Work& whole) {
  const Work work = plan_->own_part(whole);
  BatchView* view = fetch(work);
  // If a sample was quarantined after the batch was ordered, order the batch again. Otherwise the
  // prefetch depth would change the weights.
  if (view != nullptr && quarantine_.holds_any(work.set, view->indices())) {
    place_order(work, taken_);
    ++unannounced_;
    view = fetch(work);
  }
  // Samples may have failed only because a stop signal reached every process, so don't skip them.
  if (view == nullptr || (board_->stop_signal != 0 && !view->skipped().empty())) {
    return nullptr;
  }
  ++taken_;
  if (!view->indices().empty() && !plan_->sets[work.set].is_stream) {
    known_good_[work.set] = {work.set, view->indices().back(), work.pass};
  }
  return view;
}

BatchView* Prefetcher::fetch(const Work& work) {
  invariant(taken_ < ordered_, "a batch is ordered before it is taken");
  const std::size_t slot = taken_ % ring_.size();
  if (own_maker_) {
    invariant(ring_.try_claim(0) == slot, "without loaders, orders wait for the rank");
    own_maker_->fill(ring_.slot(slot));
    ring_.deliver(slot);
  }
  if (!wait_for(slot)) {
    return nullptr;
  }
  BatchView& view = views_[taken_ % views_.size()];
  view.point_at(ring_.slot(slot), work, plan_->sets[work.set]);
  return &view;
}

void Prefetcher::release() {
  ++released_;
  order_ahead();
}

}  // namespace stoker::data
