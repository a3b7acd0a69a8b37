#include "supervisor/loop/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <limits>

#include "foundation/base/units.hpp"

namespace stoker::supervisor {
namespace {

// A debugged run may stand at a breakpoint for any time, and its crash must stay a crash.
Lifecycle::Limits limits_of(const ProcessPlan& process_plan, const RunProgress& progress) {
  if (process_plan.debug) {
    return {.stop_grace_seconds = std::numeric_limits<double>::infinity()};
  }
  return {process_plan.runtime.max_restarts,
          process_plan.runtime.stop_grace_seconds,
          process_plan.max_skipped_samples,
          process_plan.loaders_per_rank * process_plan.runtime.ranks,
          true,
          progress.checkpoint_step.has_value()};
}

}  // namespace

int RunEnd::exit_status() const {
  switch (outcome.state) {
    case Outcome::State::completed: return 0;
    case Outcome::State::stopped: return 128 + outcome.signal;
    case Outcome::State::failed: return outcome.blames_input && !has_stepped ? 2 : 1;
  }
  broken_invariant("an outcome has a known state");
}

Supervisor::Supervisor(Context& context, ProcessPlan process_plan, Log& log, Trackers* trackers,
                       RunProgress progress)
    : context_(&context),
      process_plan_(std::move(process_plan)),
      recorder_(log.recorder),
      log_(&log),
      trackers_(trackers),
      lifecycle_(limits_of(process_plan_, progress), progress.step),
      time_limit_(process_plan_.debug ? 0 : process_plan_.max_seconds,
                  process_plan_.runtime.stop_grace_seconds),
      nodes_(context, process_plan_, log, trackers,
             [this](unsigned node, const NodeEvent& event) {
               std::visit([&](const auto& held) { on(node, held); }, event);
             }),
      status_(log.recorder, context.keeper, trackers),
      snapshots_(process_plan_.snapshot_share > 0) {
  run_end_.progress = progress;
  if (process_plan_.script) {
    script_saves_.emplace(process_plan_, log, now());
  }
}

RunEnd Supervisor::run() {
  try {
    start(false, lifecycle_.recovery());
    while (pending_ != Decision::Action::finish) {
      nodes_.wait_for_events();
      handle_requests();
      nodes_.process_events();
      watch();
      act();
      publish_status();
    }
  } catch (const std::exception& thrown) {
    decide(lifecycle_.on_abort(as_failure(thrown).what()));
  }
  nodes_.end({});
  take_script_checkpoints(commit_seconds);
  if (lifecycle_.outcome().state != Outcome::State::completed) {
    write_snapshot();
  }
  answer_with_stacks(true);
  status_.close();
  publish_status();
  run_end_.outcome = lifecycle_.outcome();
  if (run_end_.outcome.state == Outcome::State::failed) {
    if (std::exchange(run_end_.result, Value()).has("checkpoint")) {
      log_->inform(fmt::format("the training up to step {} is saved", run_end_.progress.step));
    }
  }
  dismiss_nodes();
  return run_end_;
}

void Supervisor::start(bool restarted, const ipc::Recovery& recovery) {
  rendezvous_ = {};
  parts_ = {};
  has_blamed_ = false;
  command::Start command{++run_end_.progress.attempt, restarted, recovery};
  snapshots_.begin_attempt();
  spare_schedule_ =
      SpareSchedule({process_plan_.has_spares && process_plan_.runtime.max_restarts > 0,
                     restarted || process_plan_.runtime.spares || process_plan_.free_cpus > 0});
  if (process_plan_.script) {
    script_watchdog_.emplace(process_plan_.runtime.hang_seconds);
    script_saves_->begin_attempt(now());
    held_request_.reset();
    ended_nodes_ = 0;
    run_end_.script_status.reset();
    if (command.attempt > 1) {
      recorder_->restart_check().mark_as_unknown();
      recorder_->store_restart_check();
    }
    command.step = run_end_.progress.step;
    command.master_address = process_plan_.placement.address;
    command.master_port = os::near_end_of(os::listen_at(command.master_address)).port;
  }
  nodes_.start(command);
  status_.expire();
  publish_status();
}

void Supervisor::dismiss_nodes() {
  double seconds = 60;  // for recording the end
  for (const config::TrackerSettings& tracker : config::trackers_of(process_plan_.job.config)) {
    seconds += tracker.flush_seconds;
  }
  nodes_.dismiss_others({run_end_.exit_status(), seconds});
}

void Supervisor::on(unsigned /*node*/, const ipc::ListeningAt& listening) {
  for (const ipc::PeerAddresses& peers : rendezvous_.add(listening, process_plan_.runtime.ranks)) {
    nodes_.send_to_node_of(peers.rank, peers);
  }
}

void Supervisor::on(unsigned /*node*/, const ipc::ProgressRecord& progress) {
  time_limit_.note_step(progress.body["step_seconds"].real());
  if (progress.body.has("seconds_left") && !process_plan_.runtime.spares) {
    spare_schedule_.note_seconds_left(progress.body["seconds_left"].real(), now());
  }
  if (!script_saves_) {
    record_readings(progress.body);
  }
  log_->record(progress.body);
  if (process_plan_.most_progress_records > 0 && --process_plan_.most_progress_records == 0) {
    lifecycle_.on_rank_finished(lifecycle_.stop_signal(), "", now());
    decide(lifecycle_.on_abort(""));
  }
}

void Supervisor::on(unsigned /*node*/, const ipc::CheckpointSaved& saved) {
  lifecycle_.on_checkpoint(saved.step);
  snapshots_.on_checkpoint(saved.step, saved.seconds, now());
  time_limit_.note_save(saved.seconds);
  run_end_.progress.checkpoint_step = saved.step;
  nodes_.send_to_all(command::Saved{saved.step});
  log_->record(Value::table({{"type", "checkpoint"},
                             {"step", saved.step},
                             {"seconds", saved.seconds},
                             {"time", saved.time}}));
}

void Supervisor::on(unsigned /*node*/, const ipc::Finished& finished) {
  if (is_undecided()) {
    run_end_.result = finished.result;
    lifecycle_.on_rank_finished(finished.signal, finished.reason, now());
  }
}

void Supervisor::on(unsigned /*node*/, ipc::RebuildRanks /*rebuild*/) {
  if (is_undecided()) {
    is_rebuilding_ = true;
    decide(lifecycle_.on_changed_by_sanity_check());
  }
}

void Supervisor::on(unsigned node, const event::Late& late) {
  file_report(*log_, late.details, "ending what is left", nodes_.other_nodes_than(node));
  if (!late.was_saving) {
    lifecycle_.on_rank_finished(lifecycle_.stop_signal(), "", now());
  }
  run_end_.script_status = process_plan_.script ? std::optional(128 + SIGKILL) : std::nullopt;
  decide(lifecycle_.on_abort(late.details.diagnosis));
}

void Supervisor::on(unsigned /*node*/, const event::FolderHangs& hang) {
  recorder_->hurry();
  decide(lifecycle_.on_abort(hang.diagnosis));
}

void Supervisor::on(unsigned node, const event::Gone& gone) {
  decide(lifecycle_.on_abort(nodes_.name_of(node) + ": " + gone.reason));
}

void Supervisor::on(unsigned node, const event::Stacks& stacks) {
  if (const auto wanted = stacks_wanted_.find(stacks.id); wanted != stacks_wanted_.end()) {
    wanted->second.texts[node] = stacks.text;
  }
}

void Supervisor::on(unsigned node, const event::ProcessFailed& failed) {
  Decision decision{Decision::Action::carry_on, "the run is being ended already"};
  const Fault& fault = failed.fault;
  if (is_undecided()) {
    // A checkpoint that is just getting its name renews the count of restarts.
    take_script_checkpoints(commit_seconds);
    decision = lifecycle_.on_fault(fault, now());
    run_end_.script_status = failed.script_status;
  }
  if (decision.bans_sample) {
    nodes_.send_to_all(command::BanSample{*fault.sample, failed.sample_fault});
  }
  if (failed.details) {
    file_report(*log_, *failed.details, decision.consequence, nodes_.other_nodes_than(node));
  } else if (decision.action == Decision::Action::restart) {
    // The whole error is shown at the end, which may be minutes away.
    const std::string_view text = fault.failure.what();
    log_->warn(fmt::format("{}; {}", text.substr(0, text.find('\n')), decision.consequence));
  }
  decide(decision);
}

void Supervisor::answer(const std::optional<ipc::PartsDone>& done) {
  if (done) {
    nodes_.send_to_node_of(0, *done);
  }
}

void Supervisor::record_readings(const Value& progress) {
  constexpr double interval_seconds = 5;
  // The first step's speeds include the start-up, so they are not recorded.
  const bool is_warm = progress.has("seconds_left") || progress["total_steps"] == Value(0);
  if (is_warm && (now() >= next_readings_time_ || progress["step"] == progress["total_steps"])) {
    next_readings_time_ = now() + interval_seconds;
    const Value speeds = Value::table({{"speed/samples_per_s", progress["samples_per_s"]},
                                       {"speed/data_wait", progress["data_wait"]}});
    nodes_.send_to_all(command::RecordReadings{progress["step"].count(), speeds});
  }
}

void Supervisor::watch() {
  if (const std::optional<Failure> failure =
          recorder_ != nullptr ? recorder_->failure() : std::nullopt) {
    decide(lifecycle_.on_abort(failure->what()));
  }
  watch_nodes();
  if (trackers_ != nullptr) {
    trackers_->release_journal(recorder_->keep_synced(now()));
    trackers_->advance();
  }
  if (script_saves_) {
    advance_script_saves();
  }
  if (is_undecided() && !lifecycle_.is_decided() && lifecycle_.stop_signal() == 0) {
    advance_snapshots();
    advance_spares();
  }
  // Once the outcome is known, the lifecycle's deadlines take over.
  if (is_undecided() && !lifecycle_.is_decided() && !has_blamed_) {
    process_plan_.script ? watch_script() : watch_collectives();
  }
  if (is_undecided()) {
    enforce_deadlines();
  }
}

void Supervisor::watch_nodes() {
  if (const std::optional<std::string> loss = nodes_.take_loss()) {
    decide(lifecycle_.on_abort(*loss));
  }
}

void Supervisor::watch_collectives() {
  constexpr double interval_seconds = 0.2;
  if (now() < next_comparison_time_) {
    return;
  }
  next_comparison_time_ = now() + interval_seconds;
  const auto blame = [this](const command::BlameRank& command) {
    has_blamed_ = true;
    nodes_.send_to_node_of(command.rank, command);
  };
  const double hang_seconds = process_plan_.runtime.hang_seconds;
  if (const std::optional<ipc::Mismatch> mismatch = ipc::find_mismatch(nodes_.histories())) {
    blame({mismatch->rank, true, mismatch->text});
  } else if (nodes_.quiet_seconds() > hang_seconds) {
    blame({0, false,
           fmt::format("every process has waited for another for {} (runtime.hang_timeout), after "
                       "step {}, so the culprit is undetermined",
                       exact_duration(hang_seconds), nodes_.own_status().step)});
  }
}

void Supervisor::enforce_deadlines() {
  constexpr double explaining_seconds = 10;
  if (nodes_.suspect() < NodeStatus::Suspect::waiting_rank) {
    lifecycle_.on_rank_exited(now());
  }
  using Deadline = Lifecycle::Deadline;
  const Deadline passed = lifecycle_.passed_deadline(now(), nodes_.any_is_shutting_down());
  if (nodes_.suspect() == NodeStatus::Suspect::nobody || passed == Deadline::unneeded_loaders) {
    decide(lifecycle_.on_all_exited());
    return;
  }
  if (passed == Deadline::none) {
    return;
  }
  const std::string what =
      fmt::format("did not {} within runtime.stop_grace = {}",
                  passed == Deadline::save && !process_plan_.script ? "save" : "exit",
                  exact_duration(process_plan_.runtime.stop_grace_seconds));
  if (!late_time_) {
    late_time_ = now();
    nodes_.send(nodes_.most_suspect(), command::ExplainLateness{what});
  } else if (now() > *late_time_ + explaining_seconds) {
    decide(lifecycle_.on_abort(nodes_.name_of(nodes_.most_suspect()) + " " + what));
  }
}

void Supervisor::publish_status() {
  if (const NodeStatus& status = nodes_.own_status(); status.knows_step) {
    run_end_.progress.step = status.step;
    run_end_.progress.epoch = status.epoch;
    run_end_.has_stepped = run_end_.has_stepped || status.has_stepped;
  }
  if (status_.is_due(now())) {
    run_end_.progress.snapshot_step = snapshots_.latest() ? snapshots_.latest()->id.step : 0;
    status_.update(run_end_.progress, nodes_.processes(), lifecycle_.stop_signal() != 0,
                   nodes_.stall(), now());
  }
}

void Supervisor::decide(const Decision& decision) {
  if (decision.action != Decision::Action::ask_to_stop) {
    pending_ = std::max(pending_, decision.action);
  } else if (script_saves_ && script_saves_->can_save()) {
    script_saves_->ask(lifecycle_.stop_signal());
    script_stop_time_ = now() + process_plan_.runtime.stop_grace_seconds / 2;
  } else {
    nodes_.send_to_all(command::Stop{lifecycle_.stop_signal()});
  }
}

void Supervisor::act() {
  if (pending_ == Decision::Action::restart) {
    nodes_.end({.keeps_spares = true});
    take_script_checkpoints(commit_seconds);
    publish_status();
    const ipc::Recovery recovery = prepare_recovery();
    // A node may have been lost meanwhile.
    if (pending_ == Decision::Action::restart) {
      pending_ = Decision::Action::carry_on;
      const bool is_restart = !std::exchange(is_rebuilding_, false);
      run_end_.progress.restarts += is_restart && !lifecycle_.recovery().only_saves ? 1 : 0;
      start(is_restart, recovery);
      if (lifecycle_.stop_signal() != 0) {
        decide({Decision::Action::ask_to_stop});
      }
    }
  }
  if (lifecycle_.is_decided() && !std::exchange(has_sent_outcome_, true)) {
    nodes_.send_to_all(command::Decided{lifecycle_.outcome().state == Outcome::State::failed});
  }
  for (const unsigned number : lifecycle_.take_due_loaders(now())) {
    nodes_.send_to_all(command::ReplaceLoader{number});
    ++run_end_.progress.replaced_loaders;
  }
  if (recorder_ != nullptr) {
    recorder_->commit();
  }
}

}  // namespace stoker::supervisor
