#include "train/supply.hpp"

#include "device/kinds.hpp"
#include "os/clock.hpp"

namespace stoker::train {

namespace {

// Beyond the ring: the steps whose reports are read late.
constexpr std::uint64_t steps_behind = 8;

}  // namespace

Supply::Supply(data::Plan& plan, plugin::Services& services)
    : child_(services.child),
      plan_(&plan),
      sampler_(plan.settings, plan.sets, services, plan.ring.slots + steps_behind),
      feed_(plan, services) {
  plan.schedule.draw_from(sampler_);
  if (const std::string& kind = plan.settings.runtime.device; kind != "cpu") {
    device_.emplace(device::open_driver(kind, child_->local_rank()), *services.post);
    conveyor_.emplace(*device_, plan.ring.slots);
  }
  lender_.size = sizeof(stoker_lender);
  lender_.supply = this;
  lender_.keep = [](const stoker_lender* self, void** lease, stoker_error* error) {
    return plugin::answering(error, [&] {
      *lease = new std::shared_ptr<void>(static_cast<const Lender*>(self)->supply->keep());
    });
  };
  lender_.release = [](void* lease) { delete static_cast<std::shared_ptr<void>*>(lease); };
}

std::shared_ptr<void> Supply::keep() {
  if (!kept_) {
    kept_ = conveyor_ ? conveyor_->give_away(used_loads_) : feed_.give_away();
  }
  return kept_;
}

bool Supply::pass_over(data::Cursor& cursor, const data::Work& work) {
  begin_use();
  const bool is_over = plan_->schedule.pass_over(cursor, work);
  if (is_over) {
    start_from(cursor);
  } else {
    feed_.confirm(cursor);
    end_use();
  }
  return is_over;
}

void Supply::advance(data::Cursor& cursor, const data::Work& work, const data::BatchView& view) {
  data::Schedule::advance(cursor, work);
  if (plan_->sets[work.set].is_stream) {
    feed_.bookmarks().note(work, view.state());
    feed_.confirm(cursor);
  }
}

void Supply::start_from(const data::Cursor& cursor) {
  for (; conveyor_ && released_loads_ < conveyor_->loads(); used_loads_ = ++released_loads_) {
    conveyor_->await_copy(released_loads_);
  }
  feed_.start_from(cursor);
}

void Supply::release_copied() {
  for (; released_loads_ < used_loads_ && conveyor_->has_copied(released_loads_);
       ++released_loads_) {
    feed_.release();
  }
}

const data::BatchView* Supply::take(const data::Work& work) {
  link::Post& post = child_->seat().main;
  if (conveyor_) {
    // A driver that blocks right after a save must not get the time of one.
    if (post.phase() == link::Phase::saving) {
      post.enter(link::Phase::waiting_for_device);
    }
    if (feed_.is_exhausted()) {
      conveyor_->await_copy(released_loads_);
    }
    release_copied();
  }
  const device::Range range(device(), "stoker: take a batch");
  const double before = os::steady_seconds();
  data::BatchView* view = feed_.take(work);
  waited_seconds_ += os::steady_seconds() - before;
  if (view == nullptr || !conveyor_) {
    return view;
  }
  // A driver that blocks must get neither the time of a start nor the excuse of a wait.
  if (post.phase() == link::Phase::starting || link::is_waiting(post.phase())) {
    post.enter(link::Phase::waiting_for_device);
  }
  const bool staged = conveyor_->stages();
  const std::size_t slot = feed_.last_slot();
  view->move_to(device_->driver().where(),
                conveyor_->load(slot, feed_.slot(slot).mapping(), view->pieces()));
  if (conveyor_->stages() && !staged) {
    child_->record_for_all(link::log_record("warning",
                                            "the driver refuses to pin the ring, so each batch is "
                                            "copied once more, through a pinned buffer"));
  }
  return view;
}

void Supply::begin_use() {
  if (conveyor_) {
    conveyor_->begin_use(used_loads_);
  }
}

void Supply::end_use() {
  kept_.reset();
  if (conveyor_) {
    conveyor_->end_use(used_loads_++);
    release_copied();
  } else {
    feed_.release();
  }
  if (child_->local_rank() == 0) {
    child_->board().batches.fetch_add(1, std::memory_order_relaxed);
  }
}

void Supply::finish() {
  if (device_) {
    device_->finish();
  }
}

}  // namespace stoker::train
