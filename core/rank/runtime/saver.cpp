#include "rank/runtime/saver.hpp"

#include <fmt/core.h>

#include <memory>

#include "foundation/os/clock.hpp"

namespace stoker::runtime {
namespace {

// A snapshot's weight in the queue. A removal weighs 1, so it never delays a snapshot.
constexpr std::size_t snapshot_weight = 100;

std::optional<double> score_in(const Value& metrics, const config::CheckpointSettings& settings) {
  return metrics.has(settings.best_metric) ? std::optional(metrics[settings.best_metric].real())
                                           : std::nullopt;
}

checkpoint::Kept kept_as(std::uint64_t step, const Value& manifest,
                         const config::CheckpointSettings& settings) {
  return {step, score_in(manifest["metrics"], settings), manifest["pinned"].boolean()};
}

// A checkpoint with a damaged manifest is left out, and so is never removed.
checkpoint::Retention read_retention(ipc::Child& child, const checkpoint::Store& store,
                                     const config::CheckpointSettings& settings) {
  std::vector<checkpoint::Kept> present;
  for (const std::uint64_t step :
       child.rank() == 0 ? store.steps() : std::vector<std::uint64_t>()) {
    if (const std::optional<Value> manifest = store.manifest(step)) {
      present.push_back(kept_as(step, *manifest, settings));
    }
  }
  checkpoint::Retention retention(
      {settings.keep_last, settings.keep_best, settings.higher_is_better}, present);
  // The newest checkpoint was just checked. A damaged best one must not outrank later checkpoints.
  const std::optional<checkpoint::Kept> best = retention.best();
  const auto notice = [&](const std::string& text) {
    child.record(ipc::log_record("warning", text + ", and is no longer the best"));
  };
  // A checkpoint with intact weights stays the best, since `eval` needs no other file.
  const auto progress = [&] { child.status().main.advance(); };
  if (best && best->step != present.back().step &&
      !store.read_lazily(best->step, "model", progress).damage.empty() &&
      !store.open(best->step, notice, progress)) {
    return read_retention(child, store, settings);
  }
  return retention;
}

void require_finite_weights(const checkpoint::Snapshot& snapshot) {
  if (const auto tensor = snapshot.find_non_finite()) {
    throw failed(
        fmt::format("the weights '{}' are NaN or infinite after step {}, so they were not saved; "
                    "lower the learning rate",
                    *tensor, snapshot.step));
  }
}

bool is_multiple(std::uint64_t number, std::uint64_t of) {
  return of > 0 && number > 0 && number % of == 0;
}

}  // namespace

Saver::Saver(ipc::Child& child, const checkpoint::Store& store,
             const config::CheckpointSettings& settings)
    : child_(&child),
      store_(store),
      settings_(settings),
      retention_(read_retention(child, store, settings)),
      last_save_time_(os::steady_seconds()) {}

bool Saver::is_overdue(double now) const {
  // A disk slower than the interval must not hold up the steps.
  return child_->rank() == 0 && settings_.every_seconds > 0 &&
         now - last_save_time_ >= settings_.every_seconds && queue_.backlog() == 0;
}

bool Saver::is_due_before_callbacks(std::uint64_t step, double now) const {
  // These saves may come after a tenth of the interval, but take at most 1% of the run's time.
  const double age = now - last_save_time_;
  return step > last_step_ && age >= 100 * snapshot_seconds_ &&
         is_overdue(last_save_time_ + 10 * age);
}

bool Saver::would_be_best(std::uint64_t step, const Value& metrics) const {
  const std::optional<double> score = score_in(metrics, settings_);
  return child_->rank() == 0 && score && retention_.would_be_best(step, *score);
}

void Saver::save(checkpoint::Snapshot snapshot, ipc::AwaitParts parts, double start) {
  const std::uint64_t step = snapshot.step;
  snapshot.manifest.set(
      "pinned", is_multiple(step, settings_.keep_every_steps) || retention_.is_pinned(step));
  const std::vector<std::uint64_t> unwanted =
      retention_.admit(kept_as(step, snapshot.manifest, settings_));
  unwanted_.insert(unwanted_.end(), unwanted.begin(), unwanted.end());
  last_save_time_ = os::steady_seconds();
  last_step_ = step;
  snapshot_seconds_ = last_save_time_ - start;
  post([this, start, parts = std::move(parts),
        held = std::make_shared<checkpoint::Snapshot>(
            std::move(snapshot))] { write(*held, parts, start); },
       snapshot_weight);
}

void Saver::save_part(checkpoint::Snapshot snapshot, std::uint64_t transaction) {
  post(
      [this, transaction, held = std::make_shared<checkpoint::Snapshot>(std::move(snapshot))] {
        try {
          require_finite_weights(*held);
          store_.stage(*held, [&] { child_->status().saver.advance(); });
          child_->send(ipc::PartWritten{child_->rank(), transaction, "", held->manifest["files"]});
        } catch (const Failure& failure) {
          // Rank 0 receives this error, and fails the run.
          child_->send(ipc::PartWritten{
              child_->rank(), 0, fmt::format("on rank {}: {}", child_->rank(), failure.what())});
        }
      },
      snapshot_weight);
}

void Saver::remove_unwanted() {
  if (unwanted_.empty()) {
    return;
  }
  post(
      [this, steps = std::exchange(unwanted_, {})] {
        for (const std::uint64_t step : steps) {
          store_.remove(step);
        }
      },
      1);
}

void Saver::post(std::function<void()> job, std::size_t weight) {
  queue_.post(
      [this, job = std::move(job)] {
        // After a failure, a removal would count on a checkpoint that doesn't exist.
        if (!queue_.failure()) {
          child_->status().saver.enter(ipc::Phase::saving);
          job();
          child_->status().saver.enter(ipc::Phase::idle);
        }
      },
      weight);
}

template <class Answer>
Answer Saver::ask_supervisor(const ipc::ChildMessage& request, ipc::Phase phase) {
  child_->status().saver.enter(phase);
  child_->send(request);
  const std::optional<Answer> answer = child_->channel().wait<Answer>();
  child_->status().saver.enter(ipc::Phase::saving);
  if (!answer) {
    throw failed("the supervisor is gone");
  }
  return *answer;
}

void Saver::write(checkpoint::Snapshot& snapshot, const ipc::AwaitParts& parts, double start) {
  require_finite_weights(snapshot);
  // The journal's records up to this step must be on disk before the checkpoint is.
  snapshot.manifest.set(
      "journal_seq",
      ask_supervisor<ipc::JournalSynced>(ipc::SyncJournal(), ipc::Phase::waiting_for_journal).seq);
  try {
    const auto progress = [&] { child_->status().saver.advance(); };
    store_.stage(snapshot, progress);
    if (!parts.ranks.empty()) {
      const auto done = ask_supervisor<ipc::PartsDone>(parts, ipc::Phase::waiting_for_save);
      if (!done.error.empty()) {
        throw failed(done.error);
      }
      for (const auto& [name, file] : done.files.entries()) {
        snapshot.manifest.slot("files").set(name, file);
      }
    }
    store_.commit(snapshot, progress);
  } catch (const Failure& failure) {
    throw failed(fmt::format("saving step {} failed: {}", snapshot.step, failure.what()));
  }
  child_->send(
      ipc::CheckpointSaved{os::unix_seconds(), snapshot.step, os::steady_seconds() - start});
}

void Saver::wait_for_room() const { wait_for_backlog(2 * snapshot_weight - 1); }

void Saver::wait_for_backlog(std::size_t most) const {
  child_->status().main.enter(ipc::Phase::waiting_for_save);
  // This wait needs no deadline, since the supervisor watches the writing thread.
  while (!queue_.wait_for_backlog(most, 60)) {
  }
  throw_if_failed();
}

void Saver::throw_if_failed() const {
  if (const std::optional<Failure> failure = queue_.failure()) {
    throw Failure(*failure);
  }
}

}  // namespace stoker::runtime
