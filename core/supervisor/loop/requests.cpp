// What the supervisor does about signals, `stoker stop`, `stoker stacks` and train.max_time.
#include <fmt/core.h>

#include <csignal>

#include "foundation/base/units.hpp"
#include "supervisor/loop/keeper.hpp"
#include "supervisor/loop/supervisor.hpp"

namespace stoker::supervisor {

void Supervisor::handle_requests() {
  while (const std::optional<int> signal = context_->next_signal()) {
    handle_signal(*signal);
  }
  if (recorder_ != nullptr) {
    for (const journal::Request& request : recorder_->take_requests(now())) {
      handle_command(request);
    }
    answer_with_stacks(false);
  }
  if (const auto reason = trackers_ != nullptr ? trackers_->take_stop_request() : std::nullopt) {
    request_stop(SIGTERM, *reason);
  }
  if (time_limit_.is_due(os::steady_seconds() - context_->launch_time)) {
    request_stop(SIGTERM, "train.max_time = " + exact_duration(process_plan_.max_seconds));
  }
}

void Supervisor::handle_signal(int signal) {
  if (signal == abort_signal) {
    if (recorder_ != nullptr) {
      recorder_->hurry();
    }
    decide(lifecycle_.on_abort(context_->abort_reason()));
    return;
  }
  const std::string name = os::signal_name(signal);
  const config::SignalAction action = process_plan_.runtime.action_of(signal);
  if (action == config::SignalAction::stop) {
    request_stop(signal, name);
    return;
  }
  // A signal that is sent to every process arrives here many times.
  constexpr double echo_seconds = 1;
  const auto [last, is_first] = signal_times_.try_emplace(signal, now());
  if (lifecycle_.is_decided() || (!is_first && now() - last->second < echo_seconds)) {
    return;
  }
  last->second = now();
  if (action == config::SignalAction::save) {
    nodes_.send_to_all(command::Save{signal});
    if (script_saves_) {
      script_saves_->ask(0);
    }
    log_->inform(name + ": saving");
  } else {
    nodes_.send_to_all(command::LogStacks{signal});
  }
}

void Supervisor::handle_command(const journal::Request& request) {
  if (!request.from_owner) {
    log_->warn("a request from another user was ignored; only the run's owner can control it");
  } else if (request.command == "stop") {
    request_stop(SIGTERM, "stoker stop");
    recorder_->answer(request,
                      Value::table({{"seconds", process_plan_.runtime.stop_grace_seconds}}));
  } else if (request.command == "stacks") {
    constexpr double most_seconds = 25;
    stacks_wanted_.emplace(request.id, StacksWanted{request, now() + most_seconds});
    nodes_.send_to_all(command::TakeStacks{request.id});
  }
}

void Supervisor::answer_with_stacks(bool is_last_chance) {
  std::erase_if(stacks_wanted_, [&](const auto& entry) {
    const StacksWanted& wanted = entry.second;
    if (!is_last_chance && wanted.texts.size() < nodes_.count() && now() < wanted.deadline) {
      return false;
    }
    std::string text;
    for (unsigned node = 0; node < nodes_.count(); ++node) {
      text += nodes_.count() > 1
                  ? fmt::format("{}== {}\n", node > 0 ? "\n" : "", nodes_.name_of(node))
                  : "";
      text += wanted.texts.contains(node) ? wanted.texts.at(node) : "It has not answered.\n";
    }
    recorder_->answer(wanted.request, Value::table({{"text", text}}));
    return true;
  });
}

void Supervisor::request_stop(int signal, const std::string& cause) {
  if (!lifecycle_.is_decided()) {
    nodes_.send_to_all(command::Notify{signal});
  }
  const Decision decision = lifecycle_.on_stop_request(signal, cause, now());
  if (decision.action == Decision::Action::ask_to_stop) {
    log_->inform(fmt::format("{} ({}){}",
                             process_plan_.script ? "stopping the script" : "saving and stopping",
                             cause, signal == SIGINT ? "; Ctrl-C again ends the run at once" : ""));
  }
  decide(decision);
}

}  // namespace stoker::supervisor
