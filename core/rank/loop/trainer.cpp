#include "rank/loop/trainer.hpp"

#include <fmt/core.h>

#include <csignal>

#include "foundation/base/json.hpp"
#include "foundation/os/clock.hpp"
#include "rank/loop/disk_space.hpp"
#include "rank/loop/tasks.hpp"

namespace stoker::loop {

void train(runtime::Runtime& rank) {
  Trainer trainer(rank);
  rank.report([&]() -> ipc::ChildMessage {
    if (!trainer.check_sanity()) {
      return ipc::RebuildRanks();
    }
    return trainer.run();
  });
  trainer.shut_down();
}

Trainer::Trainer(runtime::Runtime& rank)
    : ModelLoop(rank),
      recovery_(rank.child().job().place.recovery),
      checkpointer_(rank),
      conditions_(rank.child().job().identity.conditions) {
  const std::optional<checkpoint::Opened> opened = checkpointer_.open_newest();
  if (opened) {
    restore_loop(*opened);
  }
  unsaved_ = !opened || opened->folder.empty();
  rank.child().status().finished_step = first_step_ = state_.cursor.step;
  build_model(checks_sanity() ? sanity_cursor(data::training_set + 1) : state_.cursor,
              opened ? &*opened : nullptr);
  restore_plugins(opened);
  if (ipc::Child& child = rank.child(); child.rank() == 0 && !child.job().place.restarted) {
    const std::string warning =
        check_disk_space(checkpointer_.store(), model_->checkpoint_bytes(),
                         plan_.settings.checkpoint, plan_.schedule.total_steps());
    if (!warning.empty()) {
      child.record(ipc::log_record("warning", warning));
    }
  }
  checkpointer_.start_saving(plan_.settings.checkpoint);
  if (model_->repeats_evaluations() && state_.start_evaluations_over()) {
    batches_.start_from(state_.cursor);
  }
  rank.child().channel().flush();
}

ipc::Finished Trainer::run() {
  runtime::Saver& saver = checkpointer_.saver();
  try {
    loop();
    if (unsaved_) {
      save();
    }
    if (has_completed()) {
      metrics_.throw_if_never_finite();
    }
    if (state_.skipped_in_a_row == 0) {
      saver.remove_unwanted();
    }
  } catch (const std::exception& thrown) {
    // After Stoker's own errors, such as a non-finite loss, a save is already done or is unsafe.
    if (as_failure(thrown).kind() != Failure::Kind::transient &&
        (dynamic_cast<const plugin::PluginFailure*>(&thrown) == nullptr ||
         rank_->child().status().main.phase() == ipc::Phase::saving)) {
      rank_->child().status().can_be_saved = false;
    }
    rank_->flush();
    // A snapshot from before the failure is a good one, and worth waiting for.
    saver.wait_until_written();
    throw;
  }
  const double waiting_since = os::steady_seconds();
  saver.wait_until_written();
  metrics_.meter().count_save(os::steady_seconds() - waiting_since);
  metrics_.report_time_left_over(os::steady_seconds());
  // No rank may shut down, or run a library's stop handler, before the checkpoint is on disk.
  rank_->world().final_barrier();

  ipc::Finished finished = outcome();
  describe_checkpoints(finished.result);
  if (has_completed() && state_.cursor.finishing && state_.early_finish) {
    finished.reason = state_.early_finish->table + ": " + state_.early_finish->reason;
  }
  return finished;
}

void Trainer::loop() {
  metrics_.start_timing(os::steady_seconds());
  if (recovery_.only_saves && first_step_ >= recovery_.lost_step) {
    stop_signal_ = SIGTERM;
    return;
  }
  if (recovery_.only_saves) {
    model_->tolerate_failing_callbacks();
  }
  if (std::exchange(state_.is_step_open, false)) {
    unsaved_ = true;
    end_batch();
  }
  while (const std::optional<data::Work> work = plan_.schedule.next(state_.cursor)) {
    const std::optional<runtime::NextBatch> next = take(*work);
    if (!next) {
      return;
    }
    unsaved_ = true;
    const bool is_dry = plan_.is_dry(*work, next->rows);
    if (!is_dry) {
      run_batch(*work, *next);
    } else if (!pass_over(*work)) {
      continue;
    }
    if (work->set != data::training_set && (work->ends_pass || is_dry)) {
      end_evaluation(*work);
    }
    if (work->set == data::training_set && !is_dry && !save_before_callbacks()) {
      stop_signal_ = SIGTERM;
      return;
    }
    end_batch();
    if (due_snapshot_ != 0 && work->set == data::training_set) {
      take_snapshot();
    }
  }
}

void Trainer::run_batch(const data::Work& work, const runtime::NextBatch& next) {
  batches_.run(work, state_.cursor, [&](const data::BatchView& view, runtime::BatchReport& report) {
    const bool trains = work.set == data::training_set;
    const stoker_clock clock = present_clock();
    const stoker_batch batch = batch_of(work, view, next, clock);
    run_model(work, batch, report);
    if (trains) {
      rank_->child().board().has_stepped = true;
      rank_->publish(clock.step, clock.epoch);
      state_.step_metrics = Value::table();
      for (LoopState::Set& set : state_.sets) {
        set.shown = 0;
      }
    }
    if (next.rows > 0 && work.position >= state_.sets[work.set].shown) {
      model_->after_batch(batch);
    }
    if (trains) {
      rank_->child().status().finished_step.store(work.step, std::memory_order_relaxed);
      rank_->child().status().can_be_saved.store(true, std::memory_order_relaxed);
    }
    take_finish_request(work.step + (rank_->world().ranks() > 1 ? 1 : 0));
  });
}

void Trainer::end_batch() {
  finish_if_due();
  if (!plan_.schedule.evaluation_pending(state_.cursor)) {
    close_step();
  }
  rank_->services().plugin_log.flush();
  if (std::exchange(save_is_due_, false) && unsaved_) {
    save();
  }
  const double now = os::steady_seconds();
  metrics_.report_progress_if_due(now);
  if (rank_->flush_if_due(state_.cursor.step, now)) {
    checkpointer_.saver().throw_if_failed();
  }
}

bool Trainer::save_before_callbacks() {
  const bool was_lost = recovery_.saves_at(state_.cursor.step, first_step_);
  // With an evaluation pending, end_batch() saves before any callback anyway.
  const bool is_due = save_is_due_ && plan_.schedule.ends_epoch(state_.cursor) &&
                      !plan_.schedule.evaluation_pending(state_.cursor);
  if (!was_lost && !is_due) {
    return true;
  }
  state_.is_step_open = true;
  save();
  if (was_lost) {
    // What comes next may crash the process again.
    checkpointer_.saver().wait_until_written();
    batches_.synchronize();
  }
  state_.is_step_open = false;
  unsaved_ = !(was_lost && recovery_.only_saves);
  return unsaved_;
}

void Trainer::add_to(runtime::Vote& own) {
  const runtime::Saver& saver = checkpointer_.saver();
  const data::Cursor& cursor = state_.cursor;
  const double now = os::steady_seconds();
  own.wants_save =
      std::exchange(has_best_weights_, false) || saver.is_overdue(now) ||
      (cursor.step > first_step_ && saver.is_due_before_callbacks(cursor.step, now) &&
       (plan_.schedule.evaluation_pending(cursor) || plan_.schedule.ends_epoch(cursor)));
  own.snapshot_request = checkpointer_.take_snapshot_request();
  own.finish = std::exchange(unshared_finish_, std::nullopt);
}

void Trainer::on_agreed(const runtime::Vote& agreed) {
  ModelLoop::on_agreed(agreed);
  save_is_due_ = save_is_due_ || agreed.wants_save;
  due_snapshot_ = std::max(due_snapshot_, agreed.snapshot_request);
  adopt_finish(agreed.finish);
}

void Trainer::on_good_step() { checkpointer_.on_good_step(); }

void Trainer::before_failing() {
  if (unsaved_ && state_.cursor.step > 0) {
    save();
  }
  checkpointer_.saver().wait_until_written();
}

void Trainer::end_evaluation(const data::Work& work) {
  const Value metrics = close_evaluation(work);
  model_->after_evaluation(model_->set(work.set), present_clock(), metrics);
  take_finish_request(work.step);
  batches_.synchronize();
}

void Trainer::take_finish_request(std::uint64_t last_step) {
  if (rank_->services().early_finish) {
    unshared_finish_ = std::exchange(rank_->services().early_finish, std::nullopt);
    unshared_finish_->step = last_step;
    adopt_finish(unshared_finish_);
  }
}

void Trainer::adopt_finish(const std::optional<plugin::EarlyFinish>& finish) {
  if (finish && (!state_.early_finish || finish->step < state_.early_finish->step)) {
    state_.early_finish = finish;
  }
}

void Trainer::finish_if_due() {
  if (!state_.early_finish || state_.cursor.finishing ||
      state_.cursor.step < state_.early_finish->step) {
    return;
  }
  state_.cursor.finishing = true;
  // Finishing makes all sets due, so prefetch them, unless this process must restart anyway.
  if (plan_.schedule.evaluation_pending(state_.cursor) && !batches_.needs_restart()) {
    batches_.start_from(state_.cursor);
  }
}

void Trainer::close_step() {
  const stoker_clock clock = present_clock();
  if (plan_.schedule.ends_epoch(state_.cursor) && clock.epoch > state_.closed_epochs) {
    state_.closed_epochs = clock.epoch;
    // Hooks often export the weights here, so first make sure that the last losses were finite.
    if (!batches_.is_synchronized()) {
      batches_.synchronize();
    }
    rank_->enter(ipc::Phase::training);
    if (model_->after_epoch(clock)) {
      take_finish_request(clock.step);
      batches_.synchronize();
      finish_if_due();
    }
    if (plan_.schedule.evaluation_pending(state_.cursor)) {
      return;
    }
  }
  if (plan_.schedule.at_last_step(state_.cursor)) {
    batches_.synchronize();
    metrics_.close_run(os::steady_seconds());
  }
  const config::CheckpointSettings& wanted = plan_.settings.checkpoint;
  if (state_.step_metrics.has(wanted.best_metric)) {
    has_best_weights_ = checkpointer_.saver().would_be_best(clock.step, state_.step_metrics);
    batches_.synchronize();
  }
  save_is_due_ = save_is_due_ || (wanted.every_steps > 0 && clock.step % wanted.every_steps == 0);
  check_best_metric();
}

// If the model doesn't declare its metrics, the name can only be checked after an evaluation.
void Trainer::check_best_metric() {
  const std::string& wanted = plan_.settings.checkpoint.best_metric;
  const Value& reported = state_.step_metrics;
  if (reported.entries().empty() ||
      !reported.has(wanted.substr(0, wanted.find('/')) + "/samples") || reported.has(wanted)) {
    return;
  }
  save();
  throw bad_input(fmt::format(
      R"(checkpoint.best.metric is "{}", but the evaluation gave only {}; choose one of those)",
      wanted, to_json(reported)));
}

}  // namespace stoker::loop
