#include "train/trainer.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/json.hpp"
#include "base/packing.hpp"
#include "os/clock.hpp"
#include "plugin/relay.hpp"

namespace stoker::train {

Trainer::Trainer(link::Child& child)
    : child_(&child),
      board_(&child.board()),
      plan_(child.job()),
      recovery_(child.job().place.recovery),
      services_(child, child.job(), plugin::Cache::Role::reader),
      supply_(plan_, services_),
      world_(child, plan_.settings.runtime.ranks, supply_.device()),
      extensions_(services_, world_, supply_.device()),
      council_(child, world_),
      reports_(supply_.device()),
      state_(plan_),
      bookkeeper_(child, plan_, supply_.quarantine(), state_),
      archive_(child, plan_, supply_, world_, state_) {
  for (const plugin::SetInfo& set : plan_.sets) {
    random_keys_.push_back(plugin::stream_key(plan_.settings.seed, "batches " + set.name));
  }
  unsaved_ = !archive_.open();
  child.seat().finished_step = first_step_ = state_.cursor.step;
  publish_step();
  services_.logbook.set_step(state_.cursor.step);
  world_.set_step(state_.cursor.step);
  // The loaders get going while the model is being made, unless that takes a dataset in the rank.
  const bool starts_early = std::ranges::none_of(plan_.sets, &plugin::SetInfo::is_listed);
  const auto start_reading = [this] {
    supply_.start_from(checks_sanity() ? sanity_cursor(data::training_set + 1) : state_.cursor);
  };
  if (starts_early) {
    start_reading();
  }
  learner_.emplace(plan_, services_, supply_.device(), unsaved_);
  // After the model, so that their code finds the process group that it has set up.
  supply_.open_datasets(services_);
  archive_.restore(*learner_);
  if ((learner_->repeats_evaluations() && state_.start_evaluations_over()) || !starts_early) {
    start_reading();
  }
  if (supply_.device() != nullptr) {
    readings_.emplace(child, *supply_.device());
  }
  child.channel().flush();
}

link::Finished Trainer::run() {
  try {
    loop();
    if (unsaved_) {
      save();
    }
    if (stop_signal_ == 0 && !plan_.schedule.next(state_.cursor) &&
        plan_.task == STOKER_TASK_TRAIN) {
      bookkeeper_.throw_if_useless();
    }
    if (state_.skipped_in_a_row == 0 && archive_.saver() != nullptr) {
      archive_.saver()->remove_unwanted();
    }
  } catch (const std::exception& thrown) {
    // After Stoker's own failures, as a loss that isn't finite, a save is done or would be wrong.
    if (as_failure(thrown).kind() != Failure::Kind::transient &&
        (dynamic_cast<const plugin::PluginFailure*>(&thrown) == nullptr ||
         services_.post->phase() == link::Phase::saving)) {
      child_->seat().can_be_saved = false;
    }
    services_.logbook.flush();
    // A snapshot from before the failure is a good one, and worth waiting for.
    child_->channel().flush();
    archive_.wait_until_written();
    throw;
  }
  const double waiting_since = os::steady_seconds();
  archive_.wait_until_written();
  bookkeeper_.meter().count_save(os::steady_seconds() - waiting_since);
  bookkeeper_.report_time_left_over(os::steady_seconds());
  // No rank shuts down, or runs a library's stop handler, before the checkpoint is there.
  world_.part();
  return outcome();
}

void Trainer::shut_down() {
  supply_.close();
  plugin::Relay::of_this_process().shut_down();
  services_.logbook.flush();
  child_->channel().flush();
}

void Trainer::loop() {
  bookkeeper_.start_timing(os::steady_seconds());
  if (recovery_.only_saves && first_step_ >= recovery_.lost_step) {
    stop_signal_ = SIGTERM;
    return;
  }
  if (recovery_.only_saves) {
    learner_->tolerate_failing_callbacks();
  }
  if (std::exchange(state_.is_step_open, false)) {
    unsaved_ = true;
    end_batch();
  }
  while (const std::optional<data::Work> work = plan_.schedule.next(state_.cursor)) {
    if (!next_) {
      propose(work);
      next_ = count();
    }
    Offer offer = *std::exchange(next_, std::nullopt);
    if (!accept(*work, offer)) {
      return;
    }
    const bool is_dry = plan_.is_dry(*work, offer.rows);
    if (!is_dry) {
      run_batch(*work, offer);
    } else if (!pass_over(*work)) {
      continue;
    }
    if (work->set != data::training_set && (work->ends_pass || is_dry)) {
      close_evaluation(*work);
    }
    if (work->set == data::training_set && !is_dry && !save_before_callbacks()) {
      stop_signal_ = SIGTERM;
      return;
    }
    end_batch();
  }
}

void Trainer::end_batch() {
  finish_if_due();
  if (!plan_.schedule.evaluation_pending(state_.cursor)) {
    close_step();
  }
  services_.logbook.flush();
  if (std::exchange(save_is_due_, false) && unsaved_) {
    save();
  }
  attend_to_time();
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
    archive_.wait_until_written();
    settle();
  }
  state_.is_step_open = false;
  unsaved_ = !(was_lost && recovery_.only_saves);
  return unsaved_;
}

void Trainer::run_batch(const data::Work& work, const Offer& offer) {
  const bool looks_ahead = data::looks_ahead(plan_.settings.runtime);
  const data::BatchView& view = *proposed_;
  supply_.advance(state_.cursor, work, view);
  if (looks_ahead) {
    propose(plan_.schedule.next(state_.cursor));
  }
  consume(work, view, offer);
  hear_finish(work.step + (world_.ranks() > 1 ? 1 : 0));
  if (looks_ahead) {
    next_ = count();
  } else {
    settle();
  }
}

bool Trainer::pass_over(const data::Work& work) {
  unsaved_ = true;
  if (work.set != data::training_set) {
    bookkeeper_.pass_over(work);
  }
  return supply_.pass_over(state_.cursor, work);
}

void Trainer::propose(const std::optional<data::Work>& work) {
  Offer offer;
  proposed_ = nullptr;
  try {
    proposed_ = work && board_->stop_signal == 0 ? supply_.take(*work) : nullptr;
  } catch (const Failure& failure) {
    offer.failure = failure;
    offer.failed_rank = world_.rank();
  }
  if (proposed_ != nullptr) {
    offer.rows = offer.fewest_rows = offer.most_rows = proposed_->indices().size();
    offer.fullest_rank = world_.rank();
    offer.skipped = proposed_->skipped();
  }
  offer.stop_signal = board_->stop_signal;
  cast(std::move(offer), reports_.lag());
}

void Trainer::cast(Offer offer, std::size_t reports_left_unread) {
  Ballot ballot;
  ballot.offer = std::move(offer);
  while (reports_.unread() > reports_left_unread) {
    ballot.accounts.push_back(account_of(reports_.read(), world_.rank()));
  }
  const std::uint32_t requested = board_->saves_requested;
  const Saver* saver = archive_.saver();
  const double now = os::steady_seconds();
  ballot.wants_save = std::exchange(saves_granted_, requested) != requested ||
                      (saver != nullptr && saver->is_overdue(now)) ||
                      (saver != nullptr && state_.cursor.step > first_step_ &&
                       saver->is_due_before_callbacks(state_.cursor.step, now) &&
                       (plan_.schedule.evaluation_pending(state_.cursor) ||
                        plan_.schedule.ends_epoch(state_.cursor)));
  ballot.wants_save = std::exchange(has_best_weights_, false) || ballot.wants_save;
  ballot.finish = std::exchange(untold_finish_, std::nullopt);
  const double waited_seconds = supply_.take_waited_seconds();
  bookkeeper_.meter().count_waits(waited_seconds, council_.cast(std::move(ballot), waited_seconds));
}

Offer Trainer::count() {
  Ballot agreed = council_.count();
  for (const Account& account : agreed.accounts) {
    // The weights of every checkpoint so far have then proved good.
    if (bookkeeper_.enter(account) && archive_.saver() != nullptr) {
      archive_.saver()->remove_unwanted();
    }
  }
  save_is_due_ = save_is_due_ || agreed.wants_save;
  adopt_finish(agreed.finish);
  return std::move(agreed.offer);
}

void Trainer::settle() {
  cast({}, 0);
  count();
}

bool Trainer::accept(const data::Work& work, Offer& offer) {
  // First, since a signal to every process also ends the helpers that a dataset reads from.
  stop_signal_ = world_.ranks() == 1 ? board_->stop_signal.load() : offer.stop_signal;
  if (stop_signal_ != 0) {
    return false;
  }
  try {
    if (!offer.failure) {
      supply_.quarantine().admit(work, offer.skipped);
      return true;
    }
  } catch (const Failure& too_many) {
    offer.failure = too_many;
  }
  fail_together(offer);
}

void Trainer::fail_together(const Offer& offer) {
  // The model hasn't seen the bad batch, so everything up to it can be kept.
  if (unsaved_ && state_.cursor.step > 0) {
    save();
  }
  archive_.wait_until_written();
  world_.part();
  if (offer.failed_rank != world_.rank()) {
    world_.contact().lose(offer.failure->what());
  }
  throw Failure(*offer.failure);
}

stoker_clock Trainer::present_clock() const {
  return {sizeof(stoker_clock), state_.cursor.step, state_.cursor.epoch};
}

void Trainer::publish_step() {
  if (child_->local_rank() == 0) {
    board_->step = state_.cursor.step;
    board_->epoch = state_.cursor.epoch;
  }
}

stoker_batch Trainer::batch_of(const data::Work& work, const data::BatchView& view,
                               const Offer& offer, const stoker_clock& clock) {
  const device::Device* device = supply_.device();
  return {.size = sizeof(stoker_batch),
          .set = learner_->set(work.set),
          .clock = &clock,
          .rows = view.indices().size(),
          .global_rows = offer.rows,
          .indices = view.indices().data(),
          .positions = view.positions().data(),
          .column_count = view.columns().size(),
          .columns = view.columns().data(),
          .random_key = stoker_random_derive(random_keys_[work.set], work.pass),
          .stream = device != nullptr ? device->stream() : nullptr,
          .packed = view.packed(),
          .lender = supply_.lender(),
          .fewest_rows = offer.fewest_rows,
          .most_rows = offer.most_rows,
          .fullest_rank = offer.fullest_rank,
          .number = work.number};
}

void Trainer::consume(const data::Work& work, const data::BatchView& view, const Offer& offer) {
  const std::uint64_t global_rows = offer.rows;
  const bool trains = work.set == data::training_set;
  const device::Range range(supply_.device(), trains ? "stoker: train" : "stoker: evaluate");
  const stoker_clock clock = present_clock();
  const stoker_batch batch = batch_of(work, view, offer, clock);
  services_.logbook.set_step(work.step);
  world_.set_step(work.step);
  services_.post->enter(trains ? link::Phase::training : link::Phase::evaluating);
  unsaved_ = true;
  bookkeeper_.expect(work, global_rows);
  BatchReport& report = reports_.begin();
  supply_.begin_use();
  if (global_rows > 0) {
    trains ? learner_->train(batch, report) : learner_->evaluate(batch, report);
  }
  if (trains) {
    board_->has_stepped = true;
    publish_step();
    state_.step_metrics = Value::table();
    for (LoopState::Set& set : state_.sets) {
      set.shown = 0;
    }
  }
  if (global_rows > 0 && work.position >= state_.sets[work.set].shown) {
    learner_->after_batch(batch);
  }
  report.end();
  supply_.end_use();
  if (trains) {
    child_->seat().finished_step.store(work.step, std::memory_order_relaxed);
    child_->seat().can_be_saved.store(true, std::memory_order_relaxed);
  }
}

void Trainer::close_evaluation(const data::Work& work) {
  settle();
  Tally of_whole_set;
  if (learner_->ends_evaluations()) {
    services_.post->enter(link::Phase::evaluating);
    const Tally own = learner_->end_evaluation(learner_->set(work.set), present_clock());
    of_whole_set = unpack<Tally>(world_.share(pack(own))).value();
  }
  const Value metrics = bookkeeper_.close_evaluation(work, of_whole_set);
  services_.post->enter(link::Phase::evaluating);
  if (plan_.task == STOKER_TASK_TRAIN) {
    learner_->after_evaluation(learner_->set(work.set), present_clock(), metrics);
  }
  hear_finish(work.step);
  settle();
}

void Trainer::hear_finish(std::uint64_t last_step) {
  if (services_.early_finish) {
    untold_finish_ = std::exchange(services_.early_finish, std::nullopt);
    untold_finish_->step = last_step;
    adopt_finish(untold_finish_);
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
  // Sets that weren't due now are. A process that needs a fresh start can't read them either.
  const bool is_spoilt =
      next_ && next_->failure && next_->failure->kind() == Failure::Kind::transient;
  if (plan_.schedule.evaluation_pending(state_.cursor) && !is_spoilt) {
    next_.reset();
    supply_.start_from(state_.cursor);
  }
}

void Trainer::close_step() {
  const stoker_clock clock = present_clock();
  if (plan_.schedule.ends_epoch(state_.cursor) && clock.epoch > state_.closed_epochs) {
    state_.closed_epochs = clock.epoch;
    // Hooks often export weights here, which must have proved good.
    if (reports_.unread() > 0) {
      settle();
    }
    services_.post->enter(link::Phase::training);
    if (learner_->after_epoch(clock)) {
      hear_finish(clock.step);
      settle();
      finish_if_due();
    }
    if (plan_.schedule.evaluation_pending(state_.cursor)) {
      return;
    }
  }
  if (plan_.schedule.at_last_step(state_.cursor)) {
    settle();
    bookkeeper_.close_run(os::steady_seconds());
  }
  const config::CheckpointSettings& wanted = plan_.settings.checkpoint;
  if (state_.step_metrics.has(wanted.best_metric)) {
    const Saver* saver = archive_.saver();
    has_best_weights_ = saver != nullptr && saver->would_be_best(clock.step, state_.step_metrics);
    settle();
  }
  save_is_due_ = save_is_due_ || (wanted.every_steps > 0 && clock.step % wanted.every_steps == 0);
  check_best_metric();
}

// For a model that doesn't declare its metrics, this is the first chance.
void Trainer::check_best_metric() {
  const std::string& wanted = plan_.settings.checkpoint.best_metric;
  const Value& reported = state_.step_metrics;
  if (reported.entries().empty() ||
      !reported.has(wanted.substr(0, wanted.find('/')) + "/samples") || reported.has(wanted)) {
    return;
  }
  save();
  throw bad_input(fmt::format(
      R"(checkpoint.best.metric is "{}", but the evaluation gave only {}; resume with one of those)",
      wanted, to_json(reported)));
}

void Trainer::attend_to_time() {
  // Sending each step's record by itself would wake two threads of the supervisor a step.
  constexpr double flush_interval_seconds = 0.05;
  const double now = os::steady_seconds();
  bookkeeper_.report_progress_if_due(now);
  if (now - last_flush_time_ < flush_interval_seconds) {
    return;
  }
  last_flush_time_ = now;
  if (readings_) {
    readings_->take_if_due(state_.cursor.step, now);
  }
  child_->channel().flush();
  if (archive_.saver() != nullptr) {
    archive_.saver()->throw_if_failed();
  }
}

void Trainer::save() {
  const device::Range range(supply_.device(), "stoker: save");
  // A loss that isn't finite must be known first.
  settle();
  const double start = os::steady_seconds();
  archive_.save(*learner_, services_.logbook);
  bookkeeper_.note_checkpoint();
  bookkeeper_.meter().count_save(os::steady_seconds() - start);
  unsaved_ = save_is_due_ = false;
}

link::Finished Trainer::outcome() const {
  const bool completed = stop_signal_ == 0 && !plan_.schedule.next(state_.cursor);
  Value result = Value::table({{"metrics", state_.final_metrics()}});
  archive_.describe_in(result);
  if (Value skipped = supply_.quarantine().to_value(); !skipped.entries().empty()) {
    result.set("skipped", std::move(skipped));
  }
  const std::string reason = completed && state_.cursor.finishing && state_.early_finish
                                 ? state_.early_finish->table + ": " + state_.early_finish->reason
                                 : "";
  return {completed ? 0 : stop_signal_, reason, result};
}

}  // namespace stoker::train
