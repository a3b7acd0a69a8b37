#include "supervisor/supervisor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <limits>

#include "base/units.hpp"
#include "link/scalars.hpp"
#include "link/verdicts.hpp"
#include "os/spawn.hpp"
#include "supervisor/verdict.hpp"

namespace stoker::supervisor {
namespace {

constexpr double tick_seconds = 0.1;

// A debugged run may stand at a breakpoint for any time, and its crash must stay a crash.
Lifecycle::Limits limits_of(const Assignment& assignment) {
  const config::Settings& settings = assignment.settings;
  if (assignment.debug) {
    return {.stop_grace_seconds = std::numeric_limits<double>::infinity()};
  }
  return {settings.runtime.max_restarts, settings.runtime.stop_grace_seconds,
          settings.max_skipped_samples, settings.workers};
}

bool is_shutting_down(const Member& member) {
  const link::Phase phase = member.seat->main.phase();
  return member.alive && member.stopped_by == 0 && phase != link::Phase::starting &&
         phase != link::Phase::reading;
}

}  // namespace

int Ending::exit_status() const {
  switch (outcome.state) {
    case Outcome::State::completed: return 0;
    case Outcome::State::stopped: return 128 + outcome.signal;
    case Outcome::State::failed: return outcome.blames_input && !has_stepped ? 2 : 1;
  }
  broken_invariant("an outcome has a known state");
}

Supervisor::Supervisor(Surroundings& surroundings, const Assignment& assignment, Log& log,
                       Trackers* trackers, Standing standing)
    : surroundings_(&surroundings),
      assignment_(&assignment),
      recorder_(log.recorder),
      log_(&log),
      trackers_(trackers),
      clock_(tick_seconds),
      lifecycle_(limits_of(assignment)),
      time_limit_(assignment.debug ? 0 : assignment.settings.max_seconds,
                  assignment.settings.runtime.stop_grace_seconds),
      verdicts_(os::make_shared_memory("stoker-verdicts")),
      status_(log.recorder, surroundings.keeper, trackers) {
  ending_.standing = standing;
}

Ending Supervisor::run() {
  // Ending a group may take two seconds, and a busy machine must not be taken for a hang.
  constexpr double least_patience_seconds = 5;
  const config::RuntimeSettings& runtime = assignment_->settings.runtime;
  surroundings_->outlive_keeper(true);
  surroundings_->pulse.begin(
      "watching the run",
      {assignment_->debug ? 0 : std::max(runtime.hang_seconds, least_patience_seconds),
       std::max(runtime.stop_grace_seconds, least_patience_seconds)});
  try {
    start_group(false);
    while (pending_ != Decision::Action::finish) {
      wait_for_events();
      handle_requests();
      for (Member& member : group_->members()) {
        read_from(member, false);
      }
      while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
        investigator_->on_pause(*pause);
        if (trackers_ != nullptr) {
          trackers_->on_pause(*pause);
        }
      }
      while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
        handle_exit(*exit);
      }
      watch();
      act();
      publish_status();
    }
  } catch (const std::exception& thrown) {
    decide(lifecycle_.on_abort(as_failure(thrown).what()));
  }
  end_group();
  status_.expire();
  publish_status();
  ending_.outcome = lifecycle_.outcome();
  if (ending_.outcome.state == Outcome::State::failed) {
    ending_.result = Value();
  }
  return ending_;
}

void Supervisor::start_group(bool restarted) {
  log_->attempt = ++ending_.standing.attempt;
  group_.emplace(
      *assignment_,
      Group::Setting{log_->attempt, restarted, recorder_ != nullptr ? recorder_->lock_fd() : -1,
                     verdicts_.get(), surroundings_->keeper},
      clock_.now());
  investigator_.emplace(*group_, assignment_->settings.runtime, *log_, clock_,
                        surroundings_->keeper);
  investigator_->set_bystanders(trackers_);
  group_->board().saves_requested = awaited_saves_.empty() ? 0 : 1;

  log_->record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
  if (assignment_->debug && assignment_->debugger.empty()) {
    log_->inform(fmt::format("debugging: the rank has the terminal, and `gdb -p {}` attaches to it",
                             group_->rank().process.pid));
  }
  for (const Member& member : group_->members()) {
    if (recorder_ != nullptr) {
      recorder_->append_output(member.log_name(), "");
    }
  }
  status_.expire();
  publish_status();
}

void Supervisor::end_group() {
  for (const pid_t stuck : surroundings_->reaper.end_descendants(
           trackers_ != nullptr ? trackers_->pids() : std::vector<pid_t>())) {
    log_->warn(
        fmt::format("process {} is stuck in the kernel, and will end when that lets it go", stuck));
  }
  if (!investigator_) {
    return;
  }
  // What they sent before their end belongs to their attempt.
  for (Member& member : group_->members()) {
    member.alive = false;
    try {
      read_from(member, true);
    } catch (const Failure& garbled) {
      log_->warn(garbled.what());
    }
  }
  investigator_->close();
  status_.expire();
  publish_status();
  investigator_.reset();
  group_.reset();
}

void Supervisor::wait_for_events() {
  std::vector<pollfd> wanted{{surroundings_->signals.fd().get(), POLLIN, 0}};
  const bool held_up = recorder_ != nullptr && recorder_->is_full();
  bool has_unread = !held_up && group_->add_descriptors(wanted);
  if (!held_up && trackers_ != nullptr) {
    has_unread = trackers_->add_descriptors(wanted) || has_unread;
  }
  ::poll(wanted.data(), wanted.size(),
         held_up || has_unread ? 1 : static_cast<int>(tick_seconds * 1000));
  clock_.tick();
  surroundings_->pulse.beat();
}

void Supervisor::handle_exit(const os::Exit& exit) {
  Member* member = group_->find(exit.pid);
  if (member == nullptr) {
    investigator_->on_other_exit(exit.pid);
    if (trackers_ != nullptr) {
      trackers_->on_exit(exit);
    }
    return;
  }
  Group::kill_helpers_of(*member);
  member->alive = false;
  status_.expire();
  read_from(*member, true);
  if (!member->is_loader()) {
    lifecycle_.on_rank_exited(clock_.now());
  }
  // Its status doesn't matter then: many a signal handler ends with exit(1).
  const bool was_done = member->has_reported || (member->is_loader() && group_->is_dismissed());
  if (member->incident || !was_done || exit.signal != 0) {
    handle_incident(*member, investigator_->explain_death(*member, exit));
  }
}

void Supervisor::handle_incident(Member& member, const Incident& incident) {
  if (!is_undecided()) {
    investigator_->report(member, incident, "the run is being ended already");
    return;
  }
  const Decision decision = lifecycle_.on_trouble(incident.trouble, clock_.now());
  if (decision.condemns) {
    link::append_verdict(verdicts_, *incident.trouble.sample, incident.sample_fault);
    ++group_->board().verdicts;
  }
  investigator_->report(member, incident, decision.consequence);
  decide(decision);
}

void Supervisor::read_from(Member& member, bool to_the_end) {
  Crew::read_from(member, *log_, to_the_end,
                  [&](const Value& message) { handle_message(member, message); });
}

void Supervisor::handle_message(Member& member, const Value& message) {
  const std::string type = message["type"].text();
  if (type == "sync") {
    recorder_->sync_for(member.process.channel);
  } else if (type == "failure") {
    member.has_reported = true;
    const Failure failure = link::failure_in(message);
    if (failure.kind() == Failure::Kind::transient) {
      investigator_->on_error(member, failure);
    } else if (is_undecided()) {
      decide(lifecycle_.on_trouble(error_of(*group_, member, failure).trouble, clock_.now()));
    }
  } else if (type == "scalars") {
    record_scalars(member, message);
  } else if (type == "finished") {
    member.has_reported = true;
    if (is_undecided()) {
      ending_.result = message["result"];
      lifecycle_.on_rank_finished(static_cast<int>(message["signal"].integer()),
                                  message["reason"].text(), clock_.now());
    }
  } else {
    if (type == "checkpoint") {
      lifecycle_.on_checkpoint(message["step"].count());
      time_limit_.note_save(message["seconds"].real());
      release_handlers(message["step"].count());
    } else if (type == "progress") {
      time_limit_.note_step(message["step_seconds"].real());
      record_readings(message);
    }
    log_->record(message);
  }
}

void Supervisor::record_scalars(const Member& member, const Value& message) {
  for (const Value& step : link::unpack_scalars(message["packed"].text())) {
    log_->record(Value::table({{"type", member.is_loader() ? "readings" : "metrics"},
                               {"time", message["time"]},
                               {"step", step["step"]},
                               {"values", step["values"]}}));
  }
}

void Supervisor::record_readings(const Value& progress) {
  constexpr double interval_seconds = 5;
  // The first step's figures are those of starting up.
  if (progress.has("seconds_left") &&
      (clock_.now() >= next_readings_time_ || progress["step"] == progress["total_steps"])) {
    next_readings_time_ = clock_.now() + interval_seconds;
    Value values = investigator_->readings();
    values.set("speed/samples_per_s", progress["samples_per_s"]);
    values.set("speed/data_wait", progress["data_wait"]);
    log_->record(
        Value::table({{"type", "readings"}, {"step", progress["step"]}, {"values", values}}));
  }
}

void Supervisor::watch() {
  if (const std::optional<Failure> failure =
          recorder_ != nullptr ? recorder_->failure() : std::nullopt) {
    decide(lifecycle_.on_abort(failure->what()));
  }
  // Once the outcome is known, the lifecycle's deadlines take over.
  if (is_undecided() && !lifecycle_.is_decided() && !assignment_->debug) {
    if (const std::optional<std::string> verdict = investigator_->look_for_stalls()) {
      recorder_->hurry();
      decide(lifecycle_.on_abort(*verdict));
    }
  }
  investigator_->end_the_accused(
      [this](Member& member) { handle_incident(member, *member.incident); });
  if (trackers_ != nullptr) {
    trackers_->release_journal(recorder_->keep_synced(clock_.now()));
    trackers_->advance();
  }
  if (is_undecided()) {
    enforce_deadlines();
    investigator_->advance();
  }
}

void Supervisor::enforce_deadlines() {
  const std::vector<Member>& members = group_->members();
  if (std::ranges::none_of(members, &Member::alive)) {
    decide(lifecycle_.on_all_exited());
    return;
  }
  using Deadline = Lifecycle::Deadline;
  const Deadline passed =
      lifecycle_.passed_deadline(clock_.now(), std::ranges::any_of(members, is_shutting_down));
  if (passed == Deadline::unneeded_loaders) {
    decide(lifecycle_.on_all_exited());
  } else if (passed != Deadline::none && !std::exchange(is_late_, true)) {
    investigator_->report_lateness(
        fmt::format("did not {} within runtime.stop_grace = {}",
                    passed == Deadline::save ? "save" : "exit",
                    exact_duration(assignment_->settings.runtime.stop_grace_seconds)),
        [this](const std::string& verdict) {
          decide(lifecycle_.on_abort(verdict + "; earlier checkpoints are untouched"));
        });
  }
}

void Supervisor::publish_status() {
  if (group_ && group_->rank().seat->main.phase() != link::Phase::starting) {
    ending_.standing.step = group_->board().step;
    ending_.standing.epoch = group_->board().epoch;
    ending_.has_stepped = ending_.has_stepped || group_->board().has_stepped;
  }
  status_.update(ending_.standing, group_ ? &*group_ : nullptr, lifecycle_.stop_signal() != 0,
                 clock_.now());
}

void Supervisor::decide(const Decision& decision) {
  if (decision.action == Decision::Action::ask_to_stop) {
    group_->board().request_stop(lifecycle_.stop_signal());
    // A frozen rank can still save.
    if (const Member& rank = group_->rank();
        rank.alive && rank.stopped_by != 0 && rank.seat->crash_signal == 0) {
      ::kill(rank.process.pid, SIGCONT);
    }
  } else {
    pending_ = std::max(pending_, decision.action);
  }
}

void Supervisor::act() {
  if (pending_ == Decision::Action::restart) {
    end_group();
    pending_ = Decision::Action::carry_on;
    ++ending_.standing.restarts;
    start_group(true);
  }
  for (const unsigned number : lifecycle_.take_due_loaders(clock_.now())) {
    group_->replace_loader(number, clock_.now());
    ++ending_.standing.replaced_loaders;
    status_.expire();
  }
  if (recorder_ != nullptr) {
    recorder_->commit();
  }
}

}  // namespace stoker::supervisor
