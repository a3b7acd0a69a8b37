#include "train/bookkeeper.hpp"

#include <fmt/core.h>

#include "os/clock.hpp"

namespace stoker::train {

Bookkeeper::Bookkeeper(link::Child& child, const data::Plan& plan,
                       const data::Quarantine& quarantine, LoopState& state)
    : child_(&child), plan_(&plan), state_(&state), guard_(child, plan, quarantine, state) {}

bool Bookkeeper::enter(const Account& account) {
  const Awaited batch = awaited_.front();
  awaited_.pop_front();
  if (batch.work.set == data::training_set) {
    return enter_step(batch, account);
  }
  enter_evaluation(batch, account);
  return false;
}

bool Bookkeeper::enter_step(const Awaited& batch, const Account& account) {
  // If all of its samples are skipped, the step passes without an update.
  const bool is_good = batch.rows > 0 && guard_.accept_step(batch.work, account);
  if (is_good) {
    state_->sets[data::training_set].tally.add(account.tally);
    meter_.count_step(batch.rows, account.tally);
  } else {
    meter_.count_step(batch.rows, {});
  }
  entered_ = batch.work;
  if (entered_.step % plan_->settings.log_every == 0) {
    log_window(entered_);
  }
  if (is_good) {
    secure_loss(account.tally);
  }
  return is_good;
}

// A restart is checked against the losses that the journal has. So those of the first steps after a
// checkpoint must wait neither for their logging window nor in a buffer that a crash would lose.
void Bookkeeper::secure_loss(const Tally& step) {
  constexpr std::uint64_t secured_steps = 32;
  if (++steps_since_checkpoint_ > secured_steps) {
    return;
  }
  if (plan_->settings.log_every > 1 && step.weight_of("loss") != 0) {
    child_->record_for_all(
        Value::table({{"type", "loss"},
                      {"step", entered_.step},
                      {"value", *step.sum_of("loss") / step.weight_of("loss")}}));
  }
  child_->channel().flush();
}

void Bookkeeper::enter_evaluation(const Awaited& batch, const Account& account) {
  LoopState::Set& so_far = state_->sets[batch.work.set];
  evaluated_set_ = batch.work.set;
  if (batch.work.position == 0) {
    so_far.tally.clear();
    so_far.samples = 0;
  }
  if (batch.rows > 0) {
    guard_.note_evaluation(batch.work, account);
    so_far.tally.add(account.tally);
    so_far.samples += batch.rows;
  }
}

Value Bookkeeper::close_evaluation(const data::Work& work, const Tally& of_whole_set) {
  const LoopState::Set& whole = state_->sets[work.set];
  const std::string& set = plan_->sets[work.set].name;
  Value metrics = whole.tally.means(set);
  const Value added = of_whole_set.means(set);
  for (const auto& [name, value] : added.entries()) {
    metrics.set(name, value);
  }
  metrics.set(set + "/samples", whole.samples);
  log_metrics(work, metrics);
  for (const auto& [name, value] : metrics.entries()) {
    state_->step_metrics.set(name, value);
  }
  return metrics;
}

void Bookkeeper::close_run(double now) {
  log_window({.step = state_->cursor.step, .epoch = state_->cursor.epoch});
  report_progress(now);
}

void Bookkeeper::log_window(const data::Work& last) {
  Tally& window = state_->sets[data::training_set].tally;
  const Value metrics = window.means("train");
  const Value weight = plan_->settings.log_every > 1 ? window.weight_of("loss") : Value();
  window.clear();
  if (!metrics.entries().empty()) {
    log_metrics(last, metrics, weight);
  }
}

void Bookkeeper::log_metrics(const data::Work& work, const Value& metrics, const Value& weight) {
  // Key by key, since a list of entries would be copied, and this may happen at every step.
  Value record;
  record.set("type", "metrics");
  record.set("step", work.step);
  record.set("epoch", work.epoch);
  record.set("set", plan_->sets[work.set].name);
  record.set("values", metrics);
  if (!weight.is_null()) {
    record.set("weight", weight);
  }
  child_->record_for_all(std::move(record));
  state_->sets[work.set].latest = metrics;
}

void Bookkeeper::report_progress_if_due(double now) {
  if (meter_.is_due(now)) {
    report_progress(now);
  }
  constexpr double telling_seconds = 10;
  if (plan_->task != STOKER_TASK_TRAIN && evaluated_set_ && now - told_time_ >= telling_seconds) {
    told_time_ = now;
    const plugin::SetInfo& set = plan_->sets[*evaluated_set_];
    child_->record_for_all(link::log_record(
        "info",
        fmt::format("data.{}: {}{} samples done", set.name, state_->sets[*evaluated_set_].samples,
                    set.is_stream ? "" : fmt::format(" of {}", set.samples))));
  }
}

void Bookkeeper::report_time_left_over(double now) {
  child_->record_for_all(Value::table(
      {{"type", "spent"}, {"step", state_->cursor.step}, {"spent", meter_.take_spent(now)}}));
}

void Bookkeeper::report_progress(double now) {
  if (!meter_.has_steps()) {
    return;
  }
  const std::uint64_t expected = plan_->schedule.expected_length().steps;
  Value record = meter_.report(now, entered_.step, entered_.epoch,
                               expected > 0 ? std::max(expected, entered_.step) : 0);
  if (child_->rank() == 0) {
    record.set("time", os::unix_seconds());
    child_->queue(link::ProgressRecord{std::move(record)});
  }
}

}  // namespace stoker::train
