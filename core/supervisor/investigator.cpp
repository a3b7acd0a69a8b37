#include "supervisor/investigator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/clock.hpp"
#include "supervisor/report.hpp"
#include "supervisor/verdict.hpp"

namespace stoker::supervisor {
namespace {

constexpr double examination_seconds = 20;
// For a process to end by itself, once it has reported an error or been let go on crashing.
constexpr double exit_seconds = 5;

// The watchdog sees each member's threads in this order, and then the recorder.
constexpr std::array watched_posts{&link::Seat::main, &link::Seat::relay, &link::Seat::saver};

Watchdog::Sighting sighting_of(const Member& member, const link::Post& post) {
  const auto generation = static_cast<std::uint64_t>(member.process.pid);
  const link::Phase phase = post.phase();
  if (&post == &member.seat->main) {
    return {phase, post.progress(), member.stopped_by != 0, generation};
  }
  const bool rests = phase == link::Phase::starting || link::is_waiting(phase);
  return {rests ? link::Phase::idle : phase, rests ? 0 : post.progress(), false, generation};
}

}  // namespace

Investigator::Investigator(Crew& crew, const config::RuntimeSettings& runtime, const Log& log,
                           const os::RunningClock& clock, pid_t keeper)
    : crew_(&crew),
      runtime_(&runtime),
      log_(&log),
      clock_(&clock),
      watchdog_(runtime.hang_seconds, runtime.setup_seconds),
      vitals_(clock.now()),
      inquiries_(keeper) {}

void Investigator::advance() {
  inquiries_.advance(*crew_, clock_->now());
  if (!vitals_.is_due(clock_->now())) {
    return;
  }
  for (const std::string& warning : vitals_.take_warnings()) {
    log_->warn(warning);
  }
  std::vector<Vitals::Patient> patients;
  for (const Member& member : crew_->members()) {
    if (member.alive) {
      patients.push_back(
          {member.process.pid, member.who(), member.seat->main.phase() == link::Phase::starting});
    }
  }
  vitals_.sample(std::move(patients), clock_->now());
}

// A plugin that waits in the driver itself shows no wait, but its collectives tell of it.
bool Investigator::waits_in_collective(const Member& member) const {
  const link::Phase phase = member.seat->main.phase();
  const link::CollectiveLog& log = member.seat->collectives;
  const bool computes = phase == link::Phase::training || phase == link::Phase::evaluating;
  if (member.stopped_by != 0 || (!computes && phase != link::Phase::starting)) {
    return false;
  }
  return member.seat->own_collectives > fewest_own_collectives_ ||
         (computes && log.has_unfinished() && log.issued() > fewest_collectives_);
}

std::string Investigator::doubt_about(const Member& member) const {
  const auto is_as_suspect = [&](const Member& other) {
    return &other != &member && other.alive &&
           other.seat->main.phase() == member.seat->main.phase() &&
           other.seat->own_collectives == member.seat->own_collectives;
  };
  return member.stopped_by == 0 && member.seat->own_collectives > 0 &&
                 std::ranges::any_of(crew_->members(), is_as_suspect)
             ? "; another rank is stuck after as many of the model's collectives, so the culprit "
               "is undetermined"
             : "";
}

std::vector<Watchdog::Sighting> Investigator::sightings() {
  const Recorder* recorder = log_->recorder;
  // A full log holds up whoever prints or reports, in any phase.
  const bool held_up = log_->is_full();
  ++excuses_;
  std::vector<Watchdog::Sighting> seen;
  for (const Member& member : crew_->members()) {
    const bool excused = held_up || !member.alive || member.incident;
    for (const auto which : watched_posts) {
      // An excuse counts as progress, so that the others aren't taken to wait for each other.
      seen.push_back(excused ? Watchdog::Sighting{link::Phase::idle, 0, false, ~excuses_}
                             : sighting_of(member, member.seat->*which));
    }
    if (Watchdog::Sighting& main = *(seen.end() - watched_posts.size());
        !excused && waits_in_collective(member)) {
      main.phase = link::Phase::waiting_for_ranks;
      main.generation = ~main.generation;
    }
  }
  if (recorder != nullptr &&
      crew_->trains()) {  // Its routine jobs are no sign that the run gets on.
    const std::optional<std::uint64_t> job = recorder->job_under_way();
    const bool is_long = std::exchange(recorder_job_, job) == job && job;
    seen.push_back(is_long ? Watchdog::Sighting{link::Phase::saving, *job + 1}
                           : Watchdog::Sighting{link::Phase::idle});
  }
  return seen;
}

std::optional<std::string> Investigator::look_for_stalls() {
  const std::optional<Watchdog::Stall> stall = watchdog_.observe(sightings(), clock_->now());
  if (!stall) {
    return std::nullopt;
  }
  const config::RuntimeSettings& runtime = *runtime_;
  const char* key = stall->in_setup ? "runtime.setup_timeout" : "runtime.hang_timeout";
  const std::string deadline = fmt::format(
      "{} ({})", exact_duration(stall->in_setup ? runtime.setup_seconds : runtime.hang_seconds),
      key);

  const std::string how_long = stall->is_hang ? deadline : rough_duration(stall->seconds);
  const std::size_t place = stall->culprit / watched_posts.size();
  if (place == crew_->members().size()) {
    const std::string verdict = fmt::format("the run's folder, {}, has not responded for {}",
                                            log_->recorder->folder().path().string(), how_long);
    if (stall->is_hang) {
      return verdict + "; check its file system, and resume";
    }
    log_->warn(fmt::format("{}; the run will fail after {}", verdict, deadline));
    return std::nullopt;
  }
  Member& member = crew_->members()[place];
  const link::Post& post = member.seat->*watched_posts[stall->culprit % watched_posts.size()];
  const std::string cure =
      member.stopped_by == 0 && post.plugin() != 0
          ? fmt::format("; if that code is only slow, call stoker.progress() in it, or raise {}",
                        key)
          : "";
  if (stall->is_hang) {
    Incident hang = hang_of(*crew_, member, post, deadline);
    Failure& verdict = hang.trouble.failure;
    verdict = Failure(verdict.kind(), verdict.what() + doubt_about(member) + cure);
    accuse_and_end(member, std::move(hang));
  } else {
    const std::string text = stall_text(*crew_, member, post, how_long);
    Value warning = link::log_record(
        "warning", fmt::format("{}; it will be ended after {}{}", text, deadline, cure));
    if (crew_->trains()) {
      warning.set("alert", "slow");
    }
    log_->record(warning);
    // Without a folder they would fill the terminal, and it may be only slow.
    if (log_->recorder != nullptr || log_->leader != nullptr) {
      log_stacks(text);
    }
  }
  return std::nullopt;
}

std::string Investigator::scene() const {
  std::string text;
  for (const Member& member : crew_->members()) {
    const link::Post& post = busiest_post(member);
    const std::uint64_t own = member.seat->own_collectives;
    const double seconds =
        watchdog_.still_seconds(member.seat_number * watched_posts.size(), clock_->now());
    text += fmt::format(
        "{}: {}\n", member.who(),
        member.alive ? fmt::format("{}, for {}{}", crew_->activity(post), rough_duration(seconds),
                                   own > 0 ? fmt::format(", after {} of the model's own",
                                                         counted(own, "collective"))
                                           : "")
                     : "gone");
  }
  return text;
}

std::vector<pid_t> Investigator::everyone_from(const Member& first) const {
  std::vector<pid_t> pids{first.process.pid};
  for (const Member& member : crew_->members()) {
    if (&member != &first) {
      pids.push_back(member.process.pid);
    }
  }
  return pids;
}

void Investigator::accuse(Member& member, Incident incident) const {
  incident.scene = scene();
  member.incident = std::move(incident);
}

void Investigator::accuse_and_end(Member& member, Incident incident) {
  if (member.alive && !member.incident) {
    accuse(member, std::move(incident));
    end_after_examination(member, everyone_from(member));
  }
}

void Investigator::end_after_examination(Member& member, std::vector<pid_t> examined) {
  const auto then = [this, pid = member.process.pid](const Value& stacks) {
    Member* accused = crew_->find(pid);
    if (accused == nullptr) {
      return;
    }
    accused->incident->stacks = stacks;
    accused->kill_time = clock_->now();
    // A crash goes on to its default action, which may be to dump core.
    if (accused->incident->kind == "crash") {
      accused->seat->crash_examined = !link::crash_stack_text(stacks).empty();
      accused->kill_time = clock_->now() + runtime_->setup_seconds;
      ::kill(pid, SIGCONT);
    }
  };
  inquiries_.open({std::move(examined), examination_seconds, then});
}

void Investigator::end_the_accused(const std::function<void(Member&)>& on_lingering) {
  // Freeing much memory takes a while too.
  constexpr double dying_seconds = 10;
  for (Member& member : crew_->members()) {
    if (!member.alive || !member.kill_time || clock_->now() < *member.kill_time) {
      continue;
    }
    Crew::kill(member);
    if (clock_->now() > *member.kill_time + dying_seconds) {
      member.alive = false;
      member.incident->trouble.lingers = true;
      on_lingering(member);
    }
  }
}

void Investigator::on_pause(const os::Pause& pause) {
  Member* member = crew_->find(pause.pid);
  if (member == nullptr) {
    return;
  }
  member->stopped_by = pause.signal;
  if (pause.signal == 0 || member->seat->crash_signal == 0) {
    return;
  }
  if (member->incident && member->incident->kind == "crash" && member->kill_time) {
    ::kill(pause.pid, SIGCONT);  // it had been stopped from outside, before it stopped itself
  } else if (!member->incident) {
    accuse(*member, crash_of(*crew_, *member, clock_->now()));
    end_after_examination(*member, {pause.pid});
  }
}

void Investigator::on_error(Member& member, const Failure& failure) {
  if (!member.incident) {
    accuse(member, error_of(*crew_, member, failure));
    member.kill_time = clock_->now() + exit_seconds;
  }
}

Incident Investigator::explain_death(Member& member, const os::Exit& exit) {
  if (!member.incident) {
    const bool for_memory = exit.signal == SIGKILL && vitals_.was_killed_for_memory(exit.pid);
    accuse(member, death_of(*crew_, member, exit, for_memory, clock_->now()));
  }
  return *std::exchange(member.incident, std::nullopt);
}

void Investigator::explain_lateness(const std::string& what,
                                    std::function<void(const IncidentDetails&)> then) {
  constexpr double brief_seconds = 2;
  const Member* member = likeliest_suspect(*crew_);
  if (member == nullptr) {
    return;
  }
  Incident incident = lateness_of(*crew_, *member, what);
  incident.scene = scene();
  inquiries_.open({everyone_from(*member), brief_seconds,
                   [this, member, incident, then = std::move(then)](const Value& stacks) mutable {
                     incident.stacks = stacks;
                     then(dossier_on(*member, incident));
                   }});
}

IncidentDetails Investigator::dossier_on(const Member& member, const Incident& incident) const {
  return supervisor::dossier_on(member, incident, *crew_, vitals_, clock_->now());
}

void Investigator::take_stacks(std::function<void(const std::string& text)> then) {
  inquiries_.open({{}, examination_seconds, [this, then = std::move(then)](const Value& stacks) {
                     then(printable(scene() + "\n" + link::stacks_text(stacks)));
                   }});
}

void Investigator::log_stacks(const std::string& heading) {
  take_stacks([this, heading](const std::string& text) { log_->add_stacks(heading, text); });
}

}  // namespace stoker::supervisor
