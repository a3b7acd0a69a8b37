#include "rank/loop/metric_logger.hpp"

#include <fmt/core.h>

#include "foundation/os/clock.hpp"

namespace stoker::loop {

MetricLogger::MetricLogger(ipc::Child& child, const data::Plan& plan,
                           const data::Quarantine& quarantine, LoopState& state)
    : child_(&child), plan_(&plan), state_(&state), guard_(child, plan, quarantine, state) {}

bool MetricLogger::add_result(const runtime::BatchResult& result) {
  const Awaited batch = awaited_.front();
  awaited_.pop_front();
  if (batch.work.set == data::training_set) {
    return add_step(batch, result);
  }
  add_evaluation(batch, result);
  return false;
}

bool MetricLogger::add_step(const Awaited& batch, const runtime::BatchResult& result) {
  // If all of its samples are skipped, the step passes without an update.
  const bool is_good = batch.rows > 0 && guard_.accept_step(batch.work, result);
  if (is_good) {
    state_->sets[data::training_set].sums.add(result.sums);
    meter_.count_step(batch.rows, result.sums);
  } else {
    meter_.count_step(batch.rows, {});
  }
  last_update_ = batch.work;
  if (last_update_.step % plan_->settings.log_every == 0) {
    log_window(last_update_);
  }
  if (is_good) {
    send_loss_early(result.sums);
  }
  return is_good;
}

// A restart is checked against the losses in the journal. So the first steps after a checkpoint
// send their losses at once, without waiting for the logging window or in a buffer.
void MetricLogger::send_loss_early(const runtime::MetricSums& step) {
  if (early_losses_ == 0) {
    return;
  }
  --early_losses_;
  if (plan_->settings.log_every > 1 && step.weight_of("loss") != 0) {
    child_->record_for_all(
        Value::table({{"type", "loss"},
                      {"step", last_update_.step},
                      {"value", *step.sum_of("loss") / step.weight_of("loss")}}));
  }
  child_->channel().flush();
}

void MetricLogger::add_evaluation(const Awaited& batch, const runtime::BatchResult& result) {
  LoopState::Set& so_far = state_->sets[batch.work.set];
  if (batch.work.position == 0) {
    so_far.sums.clear();
    so_far.samples = 0;
  }
  if (batch.rows > 0) {
    guard_.note_evaluation(batch.work, result);
    so_far.sums.add(result.sums);
    so_far.samples += batch.rows;
  }
}

Value MetricLogger::close_evaluation(const data::Work& work,
                                     const runtime::MetricSums& of_whole_set) {
  const LoopState::Set& whole = state_->sets[work.set];
  const std::string& set = plan_->sets[work.set].name;
  Value metrics = whole.sums.means(set);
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

void MetricLogger::close_run(double now) {
  log_window({.step = state_->cursor.step, .epoch = state_->cursor.epoch});
  report_progress(now);
}

void MetricLogger::log_window(const data::Work& last) {
  runtime::MetricSums& window = state_->sets[data::training_set].sums;
  const Value metrics = window.means("train");
  const Value weight = plan_->settings.log_every > 1 ? window.weight_of("loss") : Value();
  window.clear();
  if (!metrics.entries().empty()) {
    log_metrics(last, metrics, weight);
  }
}

void MetricLogger::log_metrics(const data::Work& work, const Value& metrics, const Value& weight) {
  // Set the keys one by one, since an initializer list would be copied at every step.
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

void MetricLogger::report_progress_if_due(double now) {
  if (meter_.is_due(now)) {
    report_progress(now);
  }
}

void MetricLogger::report_time_left_over(double now) {
  child_->record_for_all(Value::table(
      {{"type", "spent"}, {"step", state_->cursor.step}, {"spent", meter_.take_spent(now)}}));
}

void MetricLogger::report_progress(double now) {
  if (!meter_.has_steps()) {
    return;
  }
  const std::uint64_t expected = plan_->schedule.expected_length().steps;
  Value record = meter_.report(now, last_update_.step, last_update_.epoch,
                               expected > 0 ? std::max(expected, last_update_.step) : 0);
  if (child_->rank() == 0) {
    record.set("time", os::unix_seconds());
    child_->queue(ipc::ProgressRecord{std::move(record)});
  }
}

}  // namespace stoker::loop
