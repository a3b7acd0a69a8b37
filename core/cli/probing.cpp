#include "cli/probing.hpp"

#include <algorithm>
#include <csignal>

namespace stoker::cli {

Probing::Probing(supervisor::Surroundings& surroundings)
    : surroundings_(&surroundings), signals_(surroundings) {
  surroundings.outlive_keeper(true);
  client_.emplace(
      surroundings.signals.fd(), surroundings.reaper, [this] { signals_.attend(); },
      [this](const Value& record) { note(record); },
      [this](std::string_view printed) { pass_on(printed, false); });
}

void Probing::pass_on(std::string_view printed, bool is_last) {
  const std::string shown =
      surroundings_->secrets.hide_in_piece(printed, withheld_output_, is_last);
  if (!shown.empty()) {
    surroundings_->console.pass_through(shown);
  }
}

void Probing::note(Value record) {
  surroundings_->secrets.hide_in_record(record);
  // A series of configs would say the same for each.
  const auto is_same = [&](const Value& note) {
    return note["text"] == std::as_const(record)["text"];
  };
  if (!(client_->is_series() && std::ranges::any_of(notes_, is_same)) &&
      surroundings_->console.show(record)) {
    notes_.push_back(record);
  }
}

Probing::~Probing() {
  client_.reset();
  pass_on("", true);
  surroundings_->outlive_keeper(false);
}

void EarlySignals::set_runtime(const config::RuntimeSettings& runtime) {
  runtime_ = runtime;
  attend();
}

void EarlySignals::attend() {
  surroundings_->pulse.beat();
  answer();
}

void EarlySignals::answer() {
  while (const std::optional<int> signal = surroundings_->next_signal()) {
    surroundings_->pulse.beat();
    if (*signal != SIGUSR1 && *signal != SIGUSR2) {
      throw Interrupted{*signal};
    }
    waiting_signals_.insert(*signal);
  }
  // There is nothing to save yet, so any other action is dropped.
  for (const int signal : waiting_signals_) {
    if (runtime_ && runtime_->action_of(signal) == config::SignalAction::stop) {
      throw Interrupted{signal};
    }
  }
}

}  // namespace stoker::cli
