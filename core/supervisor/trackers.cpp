#include "supervisor/trackers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/overloaded.hpp"
#include "base/units.hpp"
#include "supervisor/keeper.hpp"
#include "supervisor/report.hpp"

namespace stoker::supervisor {
namespace {

constexpr double trackers_tick_seconds = 0.1;

}  // namespace

Trackers::Trackers(link::Job job, Surroundings& surroundings, Log& log)
    : Crew(job.config["trackers"].entries().size()),
      job_(std::move(job)),
      settings_(config::trackers_of(job_.config)),
      runtime_(job_.config["runtime"]),
      surroundings_(&surroundings),
      log_(&log),
      clock_(trackers_tick_seconds),
      investigator_(*this, runtime_, log, clock_, surroundings.keeper) {
  members().reserve(settings_.size());
  for (unsigned number = 0; number < settings_.size(); ++number) {
    states_.push_back({{settings_[number].name}});
    launch(members().emplace_back(Member{"tracker", number, number}));
  }
}

void Trackers::launch(Member& member) {
  start(member, {.python = link::python_for(job_, {settings_[member.number].use.plugin})}, job_,
        clock_.now());
}

std::string Trackers::whereabouts(const link::Post& post) const {
  for (const Member& member : members()) {
    if (&post == &member.seat->main || &post == &member.seat->relay) {
      const config::PluginUse& use = settings_[member.number].use;
      return fmt::format(" in {} (plugin {})", use.table, use.plugin);
    }
  }
  return "";
}

std::vector<pid_t> Trackers::pids() const {
  std::vector<pid_t> alive;
  for (const Member& member : members()) {
    if (member.alive) {
      alive.push_back(member.process.pid);
    }
  }
  if (const std::optional<pid_t> examiner = investigator_.examiner()) {
    alive.push_back(*examiner);
  }
  return alive;
}

void Trackers::release_journal(std::uint64_t bytes) {
  if (board().journal_bytes.exchange(bytes) != bytes) {
    board().announce();
  }
}

void Trackers::read(Member& member, bool to_the_end) {
  State& state = states_[member.number];
  const auto finish = [&](const std::string& problem) {
    state.result.problem = problem;
    state.is_done = member.has_reported = true;
  };
  const Overloaded visitor{[&](const link::TrackerUrl& shown) {
                             if (std::exchange(state.result.url, shown.url) != shown.url) {
                               log_->inform(fmt::format("{}: {}", state.result.name, shown.url));
                             }
                           },
                           [&](const link::TrackerRequestsStop& stop) {
                             stop_request_ = fmt::format("{}: {}", state.result.name, stop.reason);
                           },
                           [&](const link::Finished& finished) { finish(finished.reason); },
                           [&](const Failure& failure) { finish(failure.what()); },
                           [&](const link::JournalRecord& record) {
                             state.last_warning = record.body["problem"].text_or("");
                             log_->record(record.body);
                           },
                           [](const auto& /*from_another_role*/) { link::throw_garbled(); }};
  read_from(member, *log_, to_the_end,
            [&](const link::ChildMessage& message) { std::visit(visitor, message); });
}

void Trackers::advance() {
  clock_.tick();
  for (Member& member : members()) {
    State& state = states_[member.number];
    try {
      read(member, false);
    } catch (const Failure& garbled) {
      give_up_on(member, garbled.what());
    }
    if (state.restart_time && clock_.now() >= *state.restart_time && !state.is_done) {
      state.restart_time.reset();
      try {
        launch(member);
      } catch (const Failure& failure) {
        give_up_on(member, failure.what());
      }
    }
  }
  investigator_.look_for_stalls();
  investigator_.end_the_accused([this](Member& member) { handle_loss(member, *member.incident); });
  investigator_.advance();
}

void Trackers::on_exit(const os::Exit& exit) {
  Member* member = find(exit.pid);
  if (member == nullptr) {
    investigator_.on_other_exit(exit.pid);
    return;
  }
  kill_helpers_of(*member);
  member->alive = false;
  try {
    read(*member, true);
  } catch (const Failure& garbled) {
    give_up_on(*member, garbled.what());
  }
  if (!states_[member->number].is_done) {
    handle_loss(*member, investigator_.explain_death(*member, exit));
  }
}

void Trackers::handle_loss(Member& member, const Incident& incident) {
  State& state = states_[member.number];
  state.losses_in_a_row = member.seat->has_delivered ? 1 : state.losses_in_a_row + 1;
  if (static_cast<std::uint64_t>(state.losses_in_a_row) >
      std::max<std::uint64_t>(runtime_.max_restarts, 1)) {
    file_report(*log_, investigator_.dossier_on(member, incident),
                "giving up on it, and the run goes on");
    give_up_on(member, incident.trouble.failure.what());
    return;
  }
  state.restart_time = clock_.now() + (state.losses_in_a_row > 1 ? 1 : 0);
  file_report(*log_, investigator_.dossier_on(member, incident),
              "starting it again from its place in the journal");
}

void Trackers::give_up_on(Member& member, const std::string& why) {
  State& state = states_[member.number];
  if (!std::exchange(state.is_done, true)) {
    state.result.problem = why;
  }
  if (member.alive) {
    kill(member);
  }
}

std::optional<int> Trackers::attend_for_a_moment() {
  std::vector<pollfd> wanted{{surroundings_->signals.fd().get(), POLLIN, 0}};
  const bool has_unread = add_descriptors(wanted);
  ::poll(wanted.data(), wanted.size(),
         has_unread ? 1 : static_cast<int>(trackers_tick_seconds * 1000));
  surroundings_->pulse.beat();
  const std::optional<int> signal = surroundings_->next_signal();
  while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
    on_pause(*pause);
  }
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    on_exit(*exit);
  }
  advance();
  return signal && runtime_.action_of(*signal) == config::SignalAction::stop ? signal
                                                                             : std::nullopt;
}

void Trackers::end_wait_for(Member& member, const std::string& why) {
  const std::string& problem = states_[member.number].last_warning;
  give_up_on(member, problem.empty() ? why : problem + ", and " + why);
  member.alive = false;
}

std::vector<Trackers::Result> Trackers::finish(bool bounded) {
  constexpr double speak_up_seconds = 2;
  // The signal may be an echo of the one that stopped the run, which the trackers have yet to tell.
  constexpr double seconds_after_signal = 2;
  release_journal(std::numeric_limits<std::uint64_t>::max());
  board().journal_closed = true;
  board().announce();
  surroundings_->pulse.begin("waiting for the trackers", {runtime_.hang_seconds + 5, 5});
  const double start_time = clock_.tick();
  double cut_time = std::numeric_limits<double>::infinity();
  const auto is_awaited = [&](const Member& member) {
    return member.alive || !states_[member.number].is_done;
  };
  for (bool has_spoken = !bounded; std::ranges::any_of(members(), is_awaited);) {
    if (const std::optional<int> signal = attend_for_a_moment()) {
      cut_time =
          std::min(cut_time, clock_.now() + (*signal == abort_signal ? 0 : seconds_after_signal));
    }
    const double waited = clock_.now() - start_time;
    for (Member& member : members()) {
      if (const double most = settings_[member.number].flush_seconds; bounded && waited > most) {
        end_wait_for(member, "flush_timeout = " + exact_duration(most) + " has passed");
      } else if (clock_.now() >= cut_time) {
        end_wait_for(member, "a signal has ended the wait");
      }
    }
    if (waited > speak_up_seconds && !std::exchange(has_spoken, true)) {
      log_->inform("the run has ended; waiting for its trackers, which Ctrl-C cuts short");
    }
  }
  return abandon();
}

std::vector<Trackers::Result> Trackers::abandon() {
  surroundings_->reaper.end_descendants();
  std::vector<Result> results;
  std::ranges::transform(states_, std::back_inserter(results), &State::result);
  return results;
}

}  // namespace stoker::supervisor
