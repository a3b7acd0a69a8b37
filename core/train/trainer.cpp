#include "train/trainer.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/version.hpp"
#include "os/clock.hpp"
#include "plugin/relay.hpp"

namespace stoker::train {
namespace {

// Sending each step's record by itself would wake two threads of the supervisor a step.
constexpr double flush_interval_seconds = 0.05;

// Workers are recorded only so that a resume can reuse their number.
void warn_if_inexact(link::Child& child, const Value& before, const Value& now) {
  for (const auto& [name, value] : now.entries()) {
    if (name != "workers" && before[name] != value) {
      child.record(link::log_record(
          "warning",
          fmt::format("the checkpoint was made with {0} = {1}, and this run has {2}: "
                      "it continues, but no longer bit for bit as an undisturbed run would",
                      name, to_json(before[name]), to_json(value))));
    }
  }
}

}  // namespace

Trainer::Trainer(link::Child& child)
    : child_(&child),
      board_(&child.board()),
      plan_(child.job()),
      services_(child, child.job(), plugin::Cache::Role::reader),
      store_(child.job()["checkpoints"].text()),
      feed_(plan_, services_),
      state_(plan_),
      guard_(child, plan_, state_),
      conditions_(child.job()["conditions"]) {
  for (const plugin::SetInfo& set : plan_.sets) {
    random_keys_.push_back(plugin::stream_key(plan_.settings.seed, "batches " + set.name));
  }
  const std::optional<checkpoint::Opened> opened = open_checkpoint();
  // The loaders get going while the model is being made.
  feed_.start_from(state_.cursor);
  learner_.emplace(plan_, services_);
  conditions_.set("numerics", learner_->numerics());
  if (opened) {
    restore(*opened);
  }
  if (child.job()["attempt"].count() > 1) {
    child.record(Value::table({{"type", "rewind"}, {"step", state_.cursor.step}}));
  }
  saver_.emplace(child, store_, plan_.settings.checkpoint);
  child.channel().flush();
}

std::optional<checkpoint::Opened> Trainer::open_checkpoint() {
  store_.sweep();
  auto opened = store_.open_newest(
      [&](const std::string& text) { child_->record(link::log_record("warning", text)); },
      [&] { services_.post->advance(); });
  if (opened) {
    state_ = LoopState::from_value(opened->manifest["loop"], plan_, child_->job()["checksums"]);
    state_.step_metrics = opened->manifest["metrics"];
    feed_.quarantine().restore(opened->manifest["skipped"]);
  }
  board_->step = state_.cursor.step;
  services_.logbook.set_step(state_.cursor.step);
  board_->epoch = plan_.schedule.epoch_of(state_.cursor.step);
  return opened;
}

void Trainer::restore(const checkpoint::Opened& opened) {
  learner_->load(opened);
  child_->record(link::log_record("info", "resuming from " + store_.path_of(opened.step).string()));
  warn_if_inexact(*child_, opened.manifest["conditions"], conditions_);
  unsaved_ = false;
}

Value Trainer::run() {
  try {
    loop();
    if (unsaved_) {
      save();
    }
    if (!plan_.schedule.next(state_.cursor)) {
      guard_.throw_if_useless();
    }
    if (state_.skipped_in_a_row == 0) {
      saver_->remove_unwanted();
    }
  } catch (const std::exception&) {
    services_.logbook.flush();
    // A snapshot from before the failure is a good one, and worth waiting for.
    child_->channel().flush();
    saver_->wait_until_written();
    throw;
  }
  saver_->wait_until_written();
  return outcome();
}

void Trainer::shut_down() {
  feed_.close();
  plugin::Relay::of_this_process().shut_down();
  services_.logbook.flush();
  child_->channel().flush();
}

void Trainer::loop() {
  meter_ = Meter(os::steady_seconds());
  while (const std::optional<data::Work> work = plan_.schedule.next(state_.cursor)) {
    const data::BatchView* view = board_->stop_signal == 0 ? take_batch(*work) : nullptr;
    if (view == nullptr) {
      return;
    }
    consume(*work, *view);
    feed_.release();
    finish_if_asked();
    if (!plan_.schedule.evaluation_pending(state_.cursor)) {
      close_step();
    }
    services_.logbook.flush();
    save_if_requested();
    const double now = os::steady_seconds();
    if (meter_.is_due(now)) {
      report_progress(now);
    }
    if (now - last_flush_time_ >= flush_interval_seconds) {
      child_->channel().flush();
      last_flush_time_ = now;
      saver_->throw_if_failed();
    }
  }
}

const data::BatchView* Trainer::take_batch(const data::Work& work) {
  const double before = os::steady_seconds();
  try {
    const data::BatchView* view = feed_.take(work);
    meter_.count_wait(os::steady_seconds() - before);
    return view;
  } catch (const Failure&) {
    // A signal to every process also ends the helpers that a dataset reads from.
    if (board_->stop_signal != 0) {
      return nullptr;
    }
    // The model hasn't seen the bad batch, so everything up to it can be kept.
    if (unsaved_ && state_.cursor.step > 0) {
      save();
    }
    throw;
  }
}

stoker_clock Trainer::clock_at(std::uint64_t step) const {
  return {sizeof(stoker_clock), step, plan_.schedule.epoch_of(step)};
}

void Trainer::consume(const data::Work& work, const data::BatchView& view) {
  const stoker_clock clock = clock_at(work.step);
  const stoker_batch batch{.size = sizeof(stoker_batch),
                           .set = learner_->set(work.set),
                           .clock = &clock,
                           .rows = view.indices().size(),
                           .global_rows = view.indices().size(),
                           .indices = view.indices().data(),
                           .positions = view.positions().data(),
                           .column_count = view.columns().size(),
                           .columns = view.columns().data(),
                           .random_key = stoker_random_derive(random_keys_[work.set], work.pass),
                           .stream = nullptr};
  services_.logbook.set_step(work.step);
  report_.clear();
  unsaved_ = true;
  if (work.set == data::training_set) {
    train_on(batch);
  } else {
    evaluate_on(work, batch);
  }
  data::Schedule::advance(state_.cursor, work);
  if (work.set == data::training_set && work.step % plan_.settings.log_every == 0) {
    log_window();
  }
}

void Trainer::train_on(const stoker_batch& batch) {
  services_.post->enter(link::Phase::training);
  // If all of its samples are skipped, the step passes without an update.
  if (batch.rows > 0) {
    learner_->train(batch, report_);
  }
  board_->has_stepped = true;
  if (batch.rows > 0 && guard_.accept_step(batch, report_)) {
    state_.sets[data::training_set].tally.add(report_.tally);
    // The weights of every checkpoint so far have now proved good.
    saver_->remove_unwanted();
  } else {
    report_.clear();
  }
  board_->step = batch.clock->step;
  board_->epoch = batch.clock->epoch;
  state_.step_metrics = Value::table();
  meter_.count_step(batch.rows, report_.tally);
  if (batch.rows > 0) {
    learner_->after_batch(batch);
  }
}

void Trainer::evaluate_on(const data::Work& work, const stoker_batch& batch) {
  services_.post->enter(link::Phase::evaluating);
  LoopState::Set& so_far = state_.sets[work.set];
  if (work.position == 0) {
    so_far.tally.clear();
    so_far.samples = 0;
  }
  if (batch.rows > 0) {
    learner_->evaluate(batch, report_);
    guard_.note_evaluation(work, batch, report_);
    so_far.tally.add(report_.tally);
    so_far.samples += batch.rows;
    learner_->after_batch(batch);
  }
  if (!work.ends_pass) {
    return;
  }

  const std::string& set = plan_.sets[work.set].name;
  Value metrics = so_far.tally.means(set);
  metrics.set(set + "/samples", so_far.samples);
  log_metrics(work.set, work.step, metrics);
  for (const auto& [name, value] : metrics.entries()) {
    state_.step_metrics.set(name, value);
  }

  learner_->after_evaluation(batch.set, *batch.clock, metrics);
}

void Trainer::finish_if_asked() {
  if (!services_.early_finish || state_.cursor.finishing) {
    return;
  }
  state_.early_finish = *services_.early_finish;
  state_.cursor.finishing = true;
  // Sets that weren't due now are.
  if (plan_.schedule.evaluation_pending(state_.cursor)) {
    feed_.start_from(state_.cursor);
  }
}

void Trainer::close_step() {
  const stoker_clock clock = clock_at(state_.cursor.step);
  if (clock.step % plan_.schedule.steps_per_epoch() == 0 && clock.epoch > state_.closed_epochs) {
    state_.closed_epochs = clock.epoch;
    learner_->after_epoch(clock);
    finish_if_asked();
    if (plan_.schedule.evaluation_pending(state_.cursor)) {
      return;
    }
  }
  const double now = os::steady_seconds();
  if (plan_.schedule.at_last_step(state_.cursor)) {
    log_window();
    report_progress(now);
  }
  if (saver_->is_due(clock.step, state_.step_metrics, now)) {
    save();
  }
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

void Trainer::log_window() {
  Tally& window = state_.sets[data::training_set].tally;
  const Value metrics = window.means("train");
  window.clear();
  if (!metrics.entries().empty()) {
    log_metrics(data::training_set, state_.cursor.step, metrics);
  }
}

void Trainer::log_metrics(std::size_t set, std::uint64_t step, const Value& metrics) {
  child_->record(Value::table({{"type", "metrics"},
                               {"step", step},
                               {"epoch", plan_.schedule.epoch_of(step)},
                               {"set", plan_.sets[set].name},
                               {"values", metrics}}));
  state_.sets[set].latest = metrics;
}

void Trainer::report_progress(double now) {
  if (meter_.has_steps()) {
    const stoker_clock clock = clock_at(state_.cursor.step);
    child_->record(meter_.report(now, clock.step, clock.epoch, plan_.schedule.total_steps()));
  }
}

void Trainer::save_if_requested() {
  const std::uint32_t requested = board_->saves_requested;
  if (std::exchange(saves_granted_, requested) != requested && unsaved_) {
    save();
  }
}

void Trainer::save() {
  saver_->wait_for_room();
  const double start = os::steady_seconds();
  services_.post->enter(link::Phase::saving);
  checkpoint::Snapshot snapshot;
  snapshot.step = state_.cursor.step;
  learner_->save(snapshot);
  services_.logbook.flush();
  snapshot.manifest = Value::table({{"stoker", version()},
                                    {"metrics", state_.step_metrics},
                                    {"fixed", child_->job()["fixed"]},
                                    {"data", child_->job()["data"]},
                                    {"conditions", conditions_},
                                    {"skipped", feed_.quarantine().to_value()},
                                    {"loop", state_.to_value(plan_, child_->job()["checksums"])}});
  saver_->save(std::move(snapshot), start);
  unsaved_ = false;
}

Value Trainer::outcome() const {
  const plugin::EarlyFinish& early = state_.early_finish;
  const bool completed = !plan_.schedule.next(state_.cursor);
  Value result =
      Value::table({{"metrics", Value::table()},
                    {"checkpoint", store_.path_of(state_.cursor.step).filename().string()}});
  // Training metrics stand in only where nothing is evaluated.
  for (std::size_t set = state_.sets.size() > 1 ? 1 : 0; set < state_.sets.size(); ++set) {
    for (const auto& [name, value] : state_.sets[set].latest.entries()) {
      result.slot("metrics").set(name, value);
    }
  }
  if (Value skipped = feed_.quarantine().to_value(); !skipped.entries().empty()) {
    result.set("skipped", std::move(skipped));
  }
  if (const std::optional<checkpoint::Kept> best = saver_->best()) {
    result.set("best", Value::table({{"checkpoint", store_.path_of(best->step).filename().string()},
                                     {"step", best->step},
                                     {"metric", plan_.settings.checkpoint.best_metric},
                                     {"value", best->score.value_or(0)}}));
  }
  return Value::table(
      {{"type", "finished"},
       {"signal", completed ? 0 : board_->stop_signal.load()},
       {"reason", completed && state_.cursor.finishing ? early.table + ": " + early.reason : ""},
       {"result", result}});
}

}  // namespace stoker::train
