// What the supervisor does to make a restart cheap: it keeps snapshots, and spares.
#include <fmt/core.h>

#include "foundation/os/clock.hpp"
#include "supervisor/loop/supervisor.hpp"

namespace stoker::supervisor {

bool Supervisor::can_be_saved_now() const {
  return script_saves_ ? script_saves_->can_save() : nodes_.own_status().has_stepped;
}

void Supervisor::advance_snapshots() {
  give_up_snapshots();
  if (!can_be_saved_now() || held_request_) {
    return;
  }
  if (const auto number = snapshots_.take_request(now())) {
    const command::TakeSnapshot take{*number};
    script_saves_ ? send_with_step(take) : nodes_.send_to_all(take);
  }
  if (snapshots_.take_checkpoint_request(now())) {
    script_saves_ ? script_saves_->ask(0) : nodes_.send_to_all(command::Save{0});
  }
}

void Supervisor::on(unsigned /*node*/, const ipc::SnapshotTaken& part) {
  shortage_ = part.shortage.empty() ? shortage_ : part.shortage;
  if (snapshots_.add(part, now())) {
    lifecycle_.on_snapshot(part.id.step, part.id.step > failed_step_);
  }
}

void Supervisor::give_up_snapshots() {
  if (!shortage_.empty() && snapshots_.give_up(now())) {
    lifecycle_.on_snapshot(0, false);
    nodes_.send_to_all(command::FreeSnapshots());
    log_->inform("the run saves to disk more often, and keeps no snapshots, since " + shortage_);
  }
}

void Supervisor::on(unsigned /*node*/, const event::SnapshotStaged& staged) {
  if (written_snapshot_ && staged.transaction == written_snapshot_->transaction) {
    for (const event::SnapshotStaged::Part& part : staged.parts) {
      written_snapshot_->manifests[part.rank] = part.manifest;
    }
    staging_error_ = staged.error.empty() ? staging_error_ : staged.error;
    --staging_nodes_;
  }
}

// Returns whether `is_done` has come true in time. The loop goes on, so Ctrl-C still works.
bool Supervisor::wait_for_disk(const std::function<bool()>& is_done, double start) {
  constexpr double least_seconds = 0.5;
  while (!is_done()) {
    const double seconds = recorder_->hurries() ? 0 : lifecycle_.grace_seconds_from(start);
    if (now() > start + std::max(seconds, least_seconds)) {
      return false;
    }
    nodes_.wait_for_events(true);
    handle_requests();
    nodes_.process_events();
    watch_nodes();
  }
  return true;
}

void Supervisor::write_snapshot() {
  const std::optional<SnapshotSchedule::Sound> sound = snapshots_.latest();
  if (!sound || nodes_.has_lost_any()) {
    return;
  }
  const double start = now();
  const std::string transaction = fmt::format("-{}-snapshot", run_end_.progress.attempt);
  written_snapshot_ = {sound->id.step, transaction, os::steady_seconds()};
  staging_nodes_ = nodes_.count();
  staging_error_.clear();
  nodes_.send_to_all(command::StageSnapshot{sound->id.number, sound->ranks, transaction});
  try {
    if (!wait_for_disk([&] { return staging_nodes_ == 0 || nodes_.has_lost_any(); }, start)) {
      throw failed("the time for that is over");
    }
    if (written_snapshot_->manifests.size() < sound->ranks) {
      throw failed(staging_error_.empty() ? "a node was lost" : staging_error_);
    }
    // No checkpoint is removed, since this one may be from just before a divergence.
    std::future<ipc::CheckpointSaved> saved =
        commit(*recorder_, checkpoint::Store(process_plan_.job.checkpoints), *written_snapshot_,
               std::nullopt);
    if (!wait_for_disk(
            [&] { return saved.wait_for(std::chrono::seconds(0)) == std::future_status::ready; },
            start)) {
      throw failed("the time for that is over");
    }
    on(0, saved.get());
    log_->inform(fmt::format("the snapshot of step {} is saved as a checkpoint", sound->id.step));
  } catch (const std::exception& thrown) {
    log_->warn(fmt::format("the snapshot of step {} is not saved: {}", sound->id.step,
                           as_failure(thrown).what()));
  }
}

ipc::Recovery Supervisor::prepare_recovery() {
  failed_step_ = std::max(failed_step_, run_end_.progress.step);
  // The other nodes' ranks need rank 0's part, which reaches them only through the disk.
  if (nodes_.count() > 1 || !shortage_.empty()) {
    write_snapshot();
  }
  give_up_snapshots();
  constexpr double little_seconds = 10;
  ipc::Recovery recovery = lifecycle_.recovery();
  if (const auto& sound = snapshots_.latest(); sound && nodes_.count() == 1) {
    recovery.snapshot = sound->id;
    recovery.has_lost_little = now() - sound->time < little_seconds;
  }
  return recovery;
}

void Supervisor::advance_spares() {
  const auto& script = process_plan_.script;
  const bool may_restart =
      script && script->restarts ? run_end_.progress.step > 0 : can_be_saved_now();
  if (may_restart && spare_schedule_.take_start(now())) {
    nodes_.send_to_all(command::StartSpares());
  }
}

}  // namespace stoker::supervisor
