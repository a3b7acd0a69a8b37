#include "launch/preflight/probe_session.hpp"

#include <algorithm>
#include <csignal>

namespace stoker::launch {

ProbeSession::ProbeSession(supervisor::Context& context) : context_(&context), signals_(context) {
  context.outlive_keeper(true);
  client_.emplace(
      context.signals.fd(), [&context] { context.reaper.end_descendants(context.spares.pids()); },
      [this] { signals_.check_signals(); }, [this](const Value& record) { note(record); },
      [this](std::string_view printed) { pass_on(printed, false); });
}

void ProbeSession::pass_on(std::string_view printed, bool is_last) {
  const std::string shown = context_->secrets.hide_in_piece(printed, withheld_output_, is_last);
  if (!shown.empty()) {
    context_->console.pass_through(shown);
  }
}

void ProbeSession::note(Value record) {
  context_->secrets.hide_in_record(record);
  // In a series of configs, each config would repeat the same notes.
  const auto is_same = [&](const Value& note) {
    return note["text"] == std::as_const(record)["text"];
  };
  if (!(client_->is_series() && std::ranges::any_of(notes_, is_same)) &&
      context_->console.show(record)) {
    notes_.push_back(record);
  }
}

ProbeSession::~ProbeSession() {
  client_.reset();
  pass_on("", true);
  context_->outlive_keeper(false);
}

void EarlySignals::set_runtime(const config::RuntimeSettings& runtime) {
  runtime_ = runtime;
  check_signals();
}

void EarlySignals::check_signals() {
  context_->heartbeat.beat();
  answer();
}

void EarlySignals::answer() {
  while (const std::optional<int> signal = context_->next_signal()) {
    context_->heartbeat.beat();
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

}  // namespace stoker::launch
