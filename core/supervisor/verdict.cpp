#include "supervisor/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/units.hpp"
#include "os/signals.hpp"

namespace stoker::supervisor {
namespace {

Incident incident_of(const Crew& crew, const Member& member, std::string kind,
                     const std::string& verdict) {
  return {std::move(kind),
          {.failure = {Failure::Kind::transient, verdict},
           .loader = member.is_loader() ? std::optional(member.number) : std::nullopt,
           .was_starting = member.seat->main.phase() == link::Phase::starting,
           .batches = crew.board().batches,
           .finished_step = member.seat->finished_step,
           .can_be_saved = member.seat->can_be_saved}};
}

void blame_sample(Incident& incident, const Crew& crew, const link::Post& post,
                  const std::string& why) {
  if (post.phase() == link::Phase::reading && post.plugin() != 0 &&
      post.sample().index != link::no_sample) {
    incident.trouble.sample = post.sample();
    incident.sample_fault = fmt::format("cannot read{}: {}", crew.whereabouts(post), why);
  }
}

std::string ending_text(const Crew& crew, const Member& member, const link::Post& post,
                        const std::string& how, double now) {
  return fmt::format("{} {} while {}, {} after it started", member.who(), how, crew.activity(post),
                     rough_duration(now - member.start_time));
}

bool is_at_work(const link::Post& helper) {
  return helper.phase() != link::Phase::starting && helper.phase() != link::Phase::idle;
}

}  // namespace

const link::Post& busiest_post(const Member& member) {
  const link::Seat& seat = *member.seat;
  if (is_at_work(seat.relay)) {
    return seat.relay;
  }
  return seat.main.phase() == link::Phase::waiting_for_save && is_at_work(seat.saver) ? seat.saver
                                                                                      : seat.main;
}

View::Suspect suspicion_of(const Member* member) {
  if (member == nullptr || !member->alive) {
    return View::Suspect::nobody;
  }
  if (member->is_loader()) {
    return View::Suspect::loader;
  }
  const bool waits = link::is_waiting(busiest_post(*member).phase()) && member->stopped_by == 0;
  return waits ? View::Suspect::waiting_rank : View::Suspect::working_rank;
}

const Member* likeliest_suspect(const Crew& crew) {
  const Member& member = *std::ranges::max_element(
      crew.members(), {}, [](const Member& each) { return suspicion_of(&each); });
  return member.alive ? &member : nullptr;
}

std::string stall_text(const Crew& crew, const Member& member, const link::Post& post,
                       const std::string& how_long) {
  return fmt::format("{} has {} for {} while {}", member.who(),
                     member.stopped_by != 0
                         ? "been stopped by " + os::signal_name(member.stopped_by)
                         : "made no progress",
                     how_long, crew.activity(post));
}

Incident hang_of(const Crew& crew, const Member& member, const link::Post& post,
                 const std::string& deadline) {
  Incident incident = incident_of(crew, member, "hang", stall_text(crew, member, post, deadline));
  incident.trouble.cause =
      member.stopped_by == 0 ? Trouble::Cause::deadline : Trouble::Cause::outside;
  if (member.stopped_by == 0) {
    blame_sample(incident, crew, post, "it hangs for " + deadline);
  }
  return incident;
}

Incident deadlock_of(const Crew& crew, const Member& rank, const std::string& verdict) {
  return incident_of(crew, rank, "hang", verdict);
}

Incident mismatch_of(const Crew& crew, const Member& rank, const std::string& verdict) {
  Incident incident = incident_of(crew, rank, "mismatch", "");
  incident.trouble.failure = failed(verdict);
  return incident;
}

Incident crash_of(const Crew& crew, const Member& member, double now) {
  const std::string signal = os::signal_name(member.seat->crash_signal);
  const link::Seat& seat = *member.seat;
  const bool in_relay = seat.crash.thread == seat.relay_thread;
  const link::Post& post = in_relay ? seat.relay : seat.main;
  const std::string how =
      fmt::format("crashed with {}{}", signal,
                  in_relay || seat.crash.thread == member.process.pid ? "" : " in another thread");
  Incident incident = incident_of(crew, member, "crash", ending_text(crew, member, post, how, now));
  blame_sample(incident, crew, post, "it crashes with " + signal);
  return incident;
}

Incident death_of(const Crew& crew, const Member& member, const os::Exit& exit, bool for_memory,
                  double now) {
  const link::Post& post = busiest_post(member);
  if (for_memory) {
    const std::string how =
        fmt::format("ran out of memory, at a peak of {}, and was killed by the kernel",
                    rough_size(exit.peak_bytes));
    return incident_of(crew, member, "memory", ending_text(crew, member, post, how, now));
  }
  constexpr std::array own_doing{0, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  if (std::ranges::count(own_doing, exit.signal) == 0) {
    Incident kill =
        incident_of(crew, member, "kill", ending_text(crew, member, post, exit.text(), now));
    kill.trouble.cause = Trouble::Cause::outside;
    return kill;
  }
  Incident incident = incident_of(crew, member, exit.signal != 0 ? "crash" : "exit",
                                  ending_text(crew, member, post, exit.text(), now));
  blame_sample(incident, crew, post, "the process that read it " + exit.text());
  return incident;
}

Incident error_of(const Crew& crew, const Member& member, const Failure& failure) {
  Incident incident = incident_of(crew, member, "error", "");
  incident.trouble.failure =
      failure.kind() == Failure::Kind::transient
          ? Failure(failure.kind(), member.who() + " failed: " + failure.what())
          : failure;
  incident.trouble.reported = true;
  if (member.seat->blames_sample) {
    incident.trouble.sample = member.seat->main.sample();
    incident.sample_fault = failure.what();
  }
  return incident;
}

Incident lateness_of(const Crew& crew, const Member& member, const std::string& what) {
  return incident_of(crew, member, "hang",
                     fmt::format("{} {}, and is {}{}", member.who(), what,
                                 member.stopped_by != 0 ? "stopped while " : "still ",
                                 crew.activity(busiest_post(member))));
}

}  // namespace stoker::supervisor
