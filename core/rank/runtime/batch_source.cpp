#include "rank/runtime/batch_source.hpp"

#include "foundation/os/clock.hpp"

namespace stoker::runtime {

namespace {

// The sampler must also remember the steps that have left the ring but whose reports are unread.
constexpr std::uint64_t steps_behind = 8;

}  // namespace

BatchSource::BatchSource(data::Plan& plan, Runtime& rank)
    : child_(&rank.child()),
      plan_(&plan),
      sampler_(plan.settings, plan.sets, rank.services(), plan.ring.slots + steps_behind),
      prefetcher_(plan, rank.services()),
      device_(rank.device()) {
  plan.schedule.draw_from(sampler_);
  if (device_ != nullptr) {
    uploader_.emplace(*device_, plan.ring.slots);
  }
  lease_table_.size = sizeof(stoker_lender);
  lease_table_.batch_source = this;
  lease_table_.keep = [](const stoker_lender* self, void** lease, stoker_error* error) {
    return plugin::answering(error, [&] {
      *lease =
          new std::shared_ptr<void>(static_cast<const LeaseTable*>(self)->batch_source->keep());
    });
  };
  lease_table_.release = [](void* lease) { delete static_cast<std::shared_ptr<void>*>(lease); };
}

std::shared_ptr<void> BatchSource::keep() {
  if (!kept_) {
    kept_ = uploader_ ? uploader_->detach(used_loads_) : prefetcher_.detach();
  }
  return kept_;
}

bool BatchSource::pass_over(data::Cursor& cursor, const data::Work& work) {
  begin_use();
  const bool is_over = plan_->schedule.pass_over(cursor, work);
  if (is_over) {
    start_from(cursor);
  } else {
    prefetcher_.confirm(cursor);
    end_use();
  }
  return is_over;
}

void BatchSource::advance(data::Cursor& cursor, const data::Work& work,
                          const data::BatchView& view) {
  data::Schedule::advance(cursor, work);
  if (plan_->sets[work.set].is_stream) {
    prefetcher_.stream_states().note(work, view.state());
    prefetcher_.confirm(cursor);
  }
}

void BatchSource::start_from(const data::Cursor& cursor) {
  for (; uploader_ && released_loads_ < uploader_->loads(); used_loads_ = ++released_loads_) {
    uploader_->await_copy(released_loads_);
  }
  prefetcher_.start_from(cursor);
}

void BatchSource::release_copied() {
  for (; released_loads_ < used_loads_ && uploader_->has_copied(released_loads_);
       ++released_loads_) {
    prefetcher_.release();
  }
}

const data::BatchView* BatchSource::take(const data::Work& work) {
  ipc::ThreadStatus& thread_status = child_->status().main;
  if (uploader_) {
    // Leave the saving phase, or a driver call that hangs would get a save's timeout.
    if (thread_status.phase() == ipc::Phase::saving) {
      thread_status.enter(ipc::Phase::waiting_for_device);
    }
    if (prefetcher_.is_exhausted()) {
      uploader_->await_copy(released_loads_);
    }
    release_copied();
  }
  const device::Range range(device_, "stoker: take a batch");
  const double before = os::steady_seconds();
  data::BatchView* view = prefetcher_.take(work);
  waited_seconds_ += os::steady_seconds() - before;
  if (view == nullptr || !uploader_) {
    return view;
  }
  // A driver call that hangs must not get the start-up timeout, or count as waiting for others.
  if (thread_status.phase() == ipc::Phase::starting || ipc::is_waiting(thread_status.phase())) {
    thread_status.enter(ipc::Phase::waiting_for_device);
  }
  const bool staged = uploader_->stages();
  const std::size_t slot = prefetcher_.last_slot();
  view->move_to(device_->driver().where(),
                uploader_->load(slot, prefetcher_.slot(slot).mapping(), view->pieces()));
  if (uploader_->stages() && !staged) {
    child_->record_for_all(ipc::log_record("warning",
                                           "the driver refuses to pin the ring, so each batch is "
                                           "copied once more, through a pinned buffer"));
  }
  return view;
}

void BatchSource::begin_use() {
  if (uploader_) {
    uploader_->begin_use(used_loads_);
  }
}

void BatchSource::end_use() {
  kept_.reset();
  if (uploader_) {
    uploader_->end_use(used_loads_++);
    release_copied();
  } else {
    prefetcher_.release();
  }
  if (child_->local_rank() == 0) {
    child_->board().batches.fetch_add(1, std::memory_order_relaxed);
  }
}

void BatchSource::finish() {
  if (device_ != nullptr) {
    device_->finish();
  }
}

}  // namespace stoker::runtime
