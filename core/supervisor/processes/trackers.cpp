#include "supervisor/processes/trackers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "foundation/base/overloaded.hpp"
#include "foundation/base/units.hpp"
#include "supervisor/loop/keeper.hpp"
#include "supervisor/watching/incident_report.hpp"

namespace stoker::supervisor {
namespace {

constexpr double trackers_tick_seconds = 0.1;

}  // namespace

Trackers::Trackers(ipc::Job job, Context& context, Log& log)
    : ProcessSet(job.config["trackers"].entries().size()),
      job_(std::move(job)),
      settings_(config::trackers_of(job_.config)),
      runtime_(job_.config["runtime"]),
      context_(&context),
      log_(&log),
      clock_(trackers_tick_seconds),
      monitor_(*this, runtime_, log, clock_, context.keeper) {
  all().reserve(settings_.size());
  for (unsigned number = 0; number < settings_.size(); ++number) {
    states_.push_back({{settings_[number].name}});
    launch(all().emplace_back(ChildProcess{"tracker", number, number}));
  }
}

void Trackers::launch(ChildProcess& child) {
  ipc::ChildLaunch launch{.python = ipc::python_for(job_, {settings_[child.number].use.plugin})};
  if (!launch.python.is_null()) {
    launch.environment.emplace_back("STOKER_TEMPORARY_FOLDER", context_->temporary_folder());
  }
  start(child, launch, job_, clock_.now());
}

std::string Trackers::location(const ipc::ThreadStatus& thread_status) const {
  for (const ChildProcess& child : all()) {
    if (&thread_status == &child.status->main || &thread_status == &child.status->relay) {
      const config::PluginUse& use = settings_[child.number].use;
      return fmt::format(" in {} (plugin {})", use.table, use.plugin);
    }
  }
  return "";
}

std::vector<pid_t> Trackers::pids() const {
  std::vector<pid_t> alive;
  for (const ChildProcess& child : all()) {
    if (child.alive) {
      alive.push_back(child.process.pid);
    }
  }
  if (const std::optional<pid_t> examiner = monitor_.examiner()) {
    alive.push_back(*examiner);
  }
  return alive;
}

void Trackers::release_journal(std::uint64_t bytes) {
  if (board().journal_bytes.exchange(bytes) != bytes) {
    board().announce();
  }
}

void Trackers::read(ChildProcess& child, bool to_the_end) {
  State& state = states_[child.number];
  const auto finish = [&](const ipc::Undelivered& rest) {
    state.result.rest = rest;
    state.is_done = child.has_reported = true;
  };
  const Overloaded visitor{[&](const ipc::TrackerUrl& shown) {
                             if (std::exchange(state.result.url, shown.url) != shown.url) {
                               log_->inform(fmt::format("{}: {}", state.result.name, shown.url));
                             }
                           },
                           [&](const ipc::TrackerRequestsStop& stop) {
                             stop_request_ = fmt::format("{}: {}", state.result.name, stop.reason);
                           },
                           [&](const ipc::Undelivered& rest) { finish(rest); },
                           [](const ipc::Finished&) { ipc::throw_garbled(); },
                           [&](const Failure& failure) {
                             finish({failure.what(), ipc::Undelivered::Cure::correct_and_sync});
                           },
                           [&](const ipc::JournalRecord& record) {
                             state.last_warning = record.body["problem"].text_or("");
                             log_->record(record.body);
                           },
                           [](const ipc::FromRank auto&) { ipc::throw_garbled(); },
                           [](const ipc::FromProbe auto&) { ipc::throw_garbled(); }};
  read_from(child, *log_, to_the_end,
            [&](const ipc::ChildMessage& message) { std::visit(visitor, message); });
}

void Trackers::advance() {
  clock_.tick();
  for (ChildProcess& child : all()) {
    State& state = states_[child.number];
    try {
      read(child, false);
    } catch (const Failure& garbled) {
      give_up_on(child, garbled.what());
    }
    if (state.restart_time && clock_.now() >= *state.restart_time && !state.is_done) {
      state.restart_time.reset();
      try {
        launch(child);
      } catch (const Failure& failure) {
        give_up_on(child, failure.what());
      }
    }
  }
  monitor_.look_for_stalls();
  monitor_.end_the_blamed([this](ChildProcess& child) { handle_loss(child, *child.incident); });
  monitor_.advance();
}

void Trackers::on_exit(const os::Exit& exit) {
  ChildProcess* child = find(exit.pid);
  if (child == nullptr) {
    monitor_.on_other_exit(exit.pid);
    return;
  }
  kill_helpers_of(*child);
  child->alive = false;
  try {
    read(*child, true);
  } catch (const Failure& garbled) {
    give_up_on(*child, garbled.what());
  }
  if (!states_[child->number].is_done) {
    handle_loss(*child, monitor_.explain_death(*child, exit));
  }
}

void Trackers::handle_loss(ChildProcess& child, const Incident& incident) {
  State& state = states_[child.number];
  state.losses_in_a_row = child.status->has_delivered ? 1 : state.losses_in_a_row + 1;
  const bool keeps_failing = static_cast<std::uint64_t>(state.losses_in_a_row) >
                             std::max<std::uint64_t>(runtime_.max_restarts, 1);
  // The mirror's storage may come back, and the run may then need it.
  const bool is_needed =
      settings_[child.number].use.plugin == config::mirror_plugin && !board().journal_closed;
  if (keeps_failing && !is_needed) {
    file_report(*log_, monitor_.details_of(child, incident),
                "giving up on it, and the run goes on");
    give_up_on(child, incident.fault.failure.what());
    return;
  }
  state.restart_time = clock_.now() + (keeps_failing ? 20 : state.losses_in_a_row > 1 ? 1 : 0);
  file_report(*log_, monitor_.details_of(child, incident),
              "starting it again from its place in the journal");
}

void Trackers::give_up_on(ChildProcess& child, const std::string& why,
                          ipc::Undelivered::Cure cure) {
  State& state = states_[child.number];
  if (!std::exchange(state.is_done, true)) {
    state.result.rest = {why, cure};
  }
  if (child.alive) {
    kill(child);
  }
}

std::optional<int> Trackers::process_events() {
  std::vector<pollfd> wanted{{context_->signals.fd().get(), POLLIN, 0}};
  const bool has_unread = add_descriptors(wanted);
  ::poll(wanted.data(), wanted.size(),
         has_unread ? 1 : static_cast<int>(trackers_tick_seconds * 1000));
  context_->heartbeat.beat();
  const std::optional<int> signal = context_->next_signal();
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

void Trackers::end_wait_for(ChildProcess& child, const std::string& why) {
  const std::string& problem = states_[child.number].last_warning;
  give_up_on(child, problem.empty() ? why : problem + ", and " + why, ipc::Undelivered::Cure::sync);
  child.alive = false;
}

std::vector<Trackers::Result> Trackers::finish(bool bounded) {
  constexpr double speak_up_seconds = 2;
  // The signal may repeat the one that stopped the run, whose end the trackers have yet to deliver.
  constexpr double seconds_after_signal = 2;
  release_journal(std::numeric_limits<std::uint64_t>::max());
  board().journal_closed = true;
  board().announce();
  context_->heartbeat.begin("waiting for the trackers", {runtime_.hang_seconds + 5, 5});
  const double start_time = clock_.tick();
  double cut_time = std::numeric_limits<double>::infinity();
  const auto is_awaited = [&](const ChildProcess& child) {
    return child.alive || !states_[child.number].is_done;
  };
  for (bool has_spoken = !bounded; std::ranges::any_of(all(), is_awaited);) {
    if (const std::optional<int> signal = process_events()) {
      cut_time =
          std::min(cut_time, clock_.now() + (*signal == abort_signal ? 0 : seconds_after_signal));
    }
    const double waited = clock_.now() - start_time;
    for (ChildProcess& child : all()) {
      // The mirror may hold the only copy of the last checkpoint, so it gets as long as it needs.
      State& state = states_[child.number];
      if (const std::uint64_t progress = child.status->main.progress();
          settings_[child.number].use.plugin == config::mirror_plugin &&
          std::exchange(state.progress, progress) != progress) {
        state.wait_start = waited;
      }
      if (const double most = settings_[child.number].flush_seconds;
          bounded && waited - state.wait_start > most) {
        end_wait_for(child, "flush_timeout = " + exact_duration(most) + " has passed");
      } else if (clock_.now() >= cut_time) {
        end_wait_for(child, "a signal has ended the wait");
      }
    }
    if (waited > speak_up_seconds && !std::exchange(has_spoken, true)) {
      log_->inform("the run has ended; waiting for its trackers, which Ctrl-C cuts short");
    }
  }
  return abandon();
}

std::vector<Trackers::Result> Trackers::abandon() {
  context_->reaper.end_descendants();
  std::vector<Result> results;
  std::ranges::transform(states_, std::back_inserter(results), &State::result);
  return results;
}

}  // namespace stoker::supervisor
