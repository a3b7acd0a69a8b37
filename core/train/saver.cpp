#include "train/saver.hpp"

#include <fmt/core.h>

#include <memory>

#include "os/clock.hpp"

namespace stoker::train {
namespace {

std::optional<double> score_in(const Value& metrics, const config::CheckpointSettings& settings) {
  return metrics.has(settings.best_metric) ? std::optional(metrics[settings.best_metric].real())
                                           : std::nullopt;
}

checkpoint::Kept kept_as(std::uint64_t step, const Value& manifest,
                         const config::CheckpointSettings& settings) {
  return {step, score_in(manifest["metrics"], settings), manifest["pinned"].boolean()};
}

// One with a damaged manifest is left out, and so never removed.
checkpoint::Retention read_retention(const checkpoint::Store& store,
                                     const config::CheckpointSettings& settings) {
  std::vector<checkpoint::Kept> present;
  for (const std::uint64_t step : store.steps()) {
    if (const std::optional<Value> manifest = store.manifest(step)) {
      present.push_back(kept_as(step, *manifest, settings));
    }
  }
  return {{settings.keep_last, settings.keep_best, settings.higher_is_better}, present};
}

bool is_multiple(std::uint64_t number, std::uint64_t of) {
  return of > 0 && number > 0 && number % of == 0;
}

}  // namespace

Saver::Saver(link::Child& child, const checkpoint::Store& store,
             const config::CheckpointSettings& settings)
    : child_(&child),
      store_(store),
      settings_(settings),
      retention_(read_retention(store, settings)),
      last_save_time_(os::steady_seconds()) {
  child.board().saver.enter(link::Phase::idle);
}

bool Saver::is_due(std::uint64_t step, const Value& metrics, double now) const {
  const std::optional<double> score = score_in(metrics, settings_);
  // A disk slower than the interval must not hold up the steps.
  const bool by_time = settings_.every_seconds > 0 &&
                       now - last_save_time_ >= settings_.every_seconds && queue_.backlog() == 0;
  return by_time || is_multiple(step, settings_.every_steps) ||
         (score && retention_.would_be_best(step, *score));
}

void Saver::save(checkpoint::Snapshot snapshot) {
  const std::uint64_t step = snapshot.step;
  snapshot.manifest.set("pinned",
                        is_multiple(step, settings_.every_steps) &&
                            is_multiple(step / settings_.every_steps, settings_.keep_every));
  const std::vector<std::uint64_t> unwanted =
      retention_.admit(kept_as(step, snapshot.manifest, settings_));
  last_save_time_ = os::steady_seconds();
  queue_.post([this, unwanted, held = std::make_shared<checkpoint::Snapshot>(std::move(snapshot))] {
    // After a failure, `unwanted` would count on a checkpoint that doesn't exist.
    if (!queue_.failure()) {
      write(*held, unwanted);
    }
  });
}

void Saver::write(checkpoint::Snapshot& snapshot, const std::vector<std::uint64_t>& unwanted) {
  link::Post& post = child_->board().saver;
  post.enter(link::Phase::saving);
  if (const auto tensor = snapshot.files.at("model").find_non_finite()) {
    throw failed(
        fmt::format("the weights '{}' are NaN or infinite after step {}, so they were not saved; "
                    "lower the learning rate, and resume",
                    *tensor, snapshot.step));
  }
  // Whatever led to a checkpoint must be on disk before it is.
  child_->channel().send(Value::table({{"type", "sync"}}));
  const std::optional<Value> synced = child_->channel().wait();
  if (!synced) {
    throw failed("the supervisor is gone");
  }
  snapshot.manifest.set("journal_seq", (*synced)["seq"]);
  try {
    store_.stage(snapshot, [&] { post.advance(); });
    store_.commit(snapshot.step);
  } catch (const Failure& failure) {
    throw failed(fmt::format("saving step {} failed, and earlier checkpoints are untouched: {}",
                             snapshot.step, failure.what()));
  }
  child_->record(Value::table({{"type", "checkpoint"}, {"step", snapshot.step}}));
  child_->channel().flush();
  for (const std::uint64_t step : unwanted) {
    store_.remove(step);
  }
  post.enter(link::Phase::idle);
}

void Saver::wait_for_backlog(std::size_t most) const {
  child_->board().rank.enter(link::Phase::waiting_for_save);
  // Without a deadline here: the supervisor watches the writing thread.
  while (!queue_.wait_for_backlog(most, 60)) {
  }
  throw_if_failed();
}

void Saver::throw_if_failed() const {
  if (const std::optional<Failure> failure = queue_.failure()) {
    throw Failure(*failure);
  }
}

}  // namespace stoker::train
