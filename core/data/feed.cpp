#include "data/feed.hpp"

namespace stoker::data {

Feed::Feed(const Plan& plan, plugin::Services& services)
    : plan_(&plan),
      board_(&services.child->board()),
      post_(services.post),
      ring_(Ring::inherited(plan.ring)) {
  if (plan.settings.workers == 0) {
    own_maker_.emplace(plan, services);
  }
}

Feed::~Feed() { ring_.close(); }

void Feed::start_from(const Cursor& cursor) {
  for (; released_ < ordered_; ++released_) {
    // A loader may still be writing to the slot. After a stop request, no batch is taken any more.
    const std::size_t slot = released_ % ring_.size();
    if (!ring_.cancel(slot) && !wait_for(slot)) {
      return;
    }
  }
  ahead_ = cursor;
  order_ahead();
  announce();
}

void Feed::order_ahead() {
  for (; ordered_ < released_ + ring_.size(); ++ordered_, ++unannounced_) {
    const std::optional<Work> work = plan_->schedule.next(ahead_);
    if (!work) {
      announce();
      return;
    }
    Slot& slot = ring_.slot(ordered_ % ring_.size());
    slot.header().set = work->set;
    slot.header().pass = work->pass;
    slot.header().rows = work->rows;
    plan_->schedule.fill_indices(*work, slot.indices());
    ring_.order(ordered_ % ring_.size(), ordered_);
    Schedule::advance(ahead_, *work);
  }
  // A loader that wakes takes a core from the model for a moment, so it is woken for several
  // orders.
  if (unannounced_ >= ring_.size() / 4) {
    announce();
  }
}

void Feed::announce() {
  if (unannounced_ > 0) {
    ring_.announce(std::exchange(unannounced_, 0));
  }
}

bool Feed::wait_for(std::size_t slot) {
  if (ring_.is_ready(slot)) {
    return true;
  }
  post_->enter(link::Phase::waiting_for_data);
  announce();
  while (!ring_.await(slot)) {
    if (board_->stop_signal != 0) {
      return false;
    }
  }
  return true;
}

const BatchView* Feed::take(const Work& work) {
  invariant(released_ < ordered_, "a batch is ordered before it is taken");
  const std::size_t slot = released_ % ring_.size();
  if (own_maker_) {
    invariant(ring_.try_claim(0) == slot, "without loaders, orders wait for the rank");
    own_maker_->fill(ring_.slot(slot));
    ring_.deliver(slot);
  }
  if (!wait_for(slot)) {
    return nullptr;
  }
  view_.point_at(ring_.slot(slot), work, plan_->sets[work.set]);
  return &view_;
}

void Feed::release() {
  ++released_;
  order_ahead();
}

}  // namespace stoker::data
