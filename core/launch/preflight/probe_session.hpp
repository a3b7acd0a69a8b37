#pragma once

#include <optional>
#include <set>
#include <vector>

#include "config/settings.hpp"
#include "launch/probe/client.hpp"
#include "supervisor/loop/context.hpp"

namespace stoker::launch {

// Thrown when a signal ends a wait before the run's start.
struct Interrupted {
  int signal;
};

// Handles the supervisor's signals and heartbeat before there is anything to save.
class EarlySignals {
 public:
  explicit EarlySignals(supervisor::Context& context) : context_(&context) {}

  // Until this is called, SIGUSR1 and SIGUSR2 stay pending.
  void set_runtime(const config::RuntimeSettings& runtime);
  // Sends a heartbeat, and throws Interrupted if a signal asks to stop.
  void check_signals();
  // Works like check_signals(), but only sends a heartbeat on a signal, so the keeper reports a
  // long wait.
  void answer();

 private:
  supervisor::Context* context_;
  std::optional<config::RuntimeSettings> runtime_;
  std::set<int> waiting_signals_;
};

// Owns the probe's client, and handles signals and output while the supervisor waits for the probe.
class ProbeSession {
 public:
  explicit ProbeSession(supervisor::Context& context);
  ProbeSession(const ProbeSession&) = delete;
  ProbeSession& operator=(const ProbeSession&) = delete;
  ~ProbeSession();

  probe::Client& client() { return *client_; }
  supervisor::Context& context() { return *context_; }
  EarlySignals& signals() { return signals_; }
  // Shows a log record.
  void note(Value record);

  const std::vector<Value>& notes() const { return notes_; }

 private:
  void pass_on(std::string_view printed, bool is_last);

  supervisor::Context* context_;
  EarlySignals signals_;
  std::string withheld_output_;
  std::vector<Value> notes_;
  std::optional<probe::Client> client_;
};

}  // namespace stoker::launch
