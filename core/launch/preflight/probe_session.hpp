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

// The supervisor's duties before there is anything to save.
class EarlySignals {
 public:
  explicit EarlySignals(supervisor::Context& context) : context_(&context) {}

  // Until this is known, SIGUSR1 and SIGUSR2 have to wait.
  void set_runtime(const config::RuntimeSettings& runtime);
  // Throws Interrupted.
  void attend();
  // The same, but without a signal the keeper sees no sign of life, and speaks up in time.
  void answer();

 private:
  supervisor::Context* context_;
  std::optional<config::RuntimeSettings> runtime_;
  std::set<int> waiting_signals_;
};

// The probe, with the supervisor's duties while it waits for it.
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

  // The log records that have been shown.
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
