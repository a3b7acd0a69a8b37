// What the supervisor does about signals, `stoker stop`, `stoker stacks` and train.max_time.
#include <fmt/core.h>

#include <csignal>

#include "base/units.hpp"
#include "supervisor/keeper.hpp"
#include "supervisor/supervisor.hpp"

namespace stoker::supervisor {

void Supervisor::handle_requests() {
  while (const std::optional<int> signal = surroundings_->next_signal()) {
    handle_signal(*signal);
  }
  if (recorder_ != nullptr) {
    for (const journal::Request& request : recorder_->take_requests(clock_.now())) {
      handle_command(request);
    }
  }
  if (const auto reason = trackers_ != nullptr ? trackers_->take_stop_request() : std::nullopt) {
    request_stop(SIGTERM, *reason);
  }
  if (time_limit_.is_due(os::steady_seconds() - surroundings_->launch_time)) {
    request_stop(SIGTERM, "train.max_time = " + exact_duration(assignment_->settings.max_seconds));
  }
}

void Supervisor::handle_signal(int signal) {
  if (signal == abort_signal) {
    if (recorder_ != nullptr) {
      recorder_->hurry();
    }
    decide(lifecycle_.on_abort(surroundings_->keeper_lives()
                                   ? "the run was told to end at once, without saving"
                                   : "the `stoker` process was killed"));
    return;
  }
  const std::string name = os::signal_name(signal);
  const config::SignalAction action = assignment_->settings.runtime.action_of(signal);
  if (action == config::SignalAction::stop) {
    request_stop(signal, name);
    return;
  }
  // Sent to every process, one signal comes here many times.
  constexpr double echo_seconds = 1;
  const auto [last, is_first] = signal_times_.try_emplace(signal, clock_.now());
  if (lifecycle_.is_decided() || (!is_first && clock_.now() - last->second < echo_seconds)) {
    return;
  }
  last->second = clock_.now();
  link::Board& board = group_->board();
  board.hear(signal);
  if (action == config::SignalAction::save) {
    awaited_saves_[signal] = board.step;
    ++board.saves_requested;
    log_->inform(name + ": saving");
  } else {
    investigator_->log_stacks(name);
    ++board.handlers_due.at(static_cast<std::size_t>(signal));
    board.announce();
  }
}

void Supervisor::release_handlers(std::uint64_t saved_step) {
  link::Board& board = group_->board();
  std::erase_if(awaited_saves_, [&](const auto& awaited) {
    if (saved_step < awaited.second) {
      return false;
    }
    const auto signal = static_cast<std::size_t>(awaited.first);
    board.handlers_due.at(signal) = board.signals_heard.at(signal).load();
    board.announce();
    return true;
  });
}

void Supervisor::handle_command(const journal::Request& request) {
  if (!request.from_owner) {
    log_->warn("a request from another user was ignored; only the run's owner can control it");
  } else if (request.command == "stop") {
    request_stop(SIGTERM, "stoker stop");
    recorder_->answer(
        request, Value::table({{"seconds", assignment_->settings.runtime.stop_grace_seconds}}));
  } else if (request.command == "stacks") {
    investigator_->take_stacks([recorder = recorder_, request](const std::string& text) {
      recorder->answer(request, Value::table({{"text", text}}));
    });
  }
}

void Supervisor::request_stop(int signal, const std::string& cause) {
  if (!lifecycle_.is_decided() &&
      group_->board().signals_heard.at(static_cast<std::size_t>(signal)) == 0) {
    group_->board().hear(signal);
  }
  const Decision decision = lifecycle_.on_stop_request(signal, cause, clock_.now());
  if (decision.action == Decision::Action::ask_to_stop) {
    log_->inform(fmt::format("{}: saving and stopping{}", cause,
                             signal == SIGINT ? "; Ctrl-C again ends the run at once" : ""));
  }
  decide(decision);
}

}  // namespace stoker::supervisor
