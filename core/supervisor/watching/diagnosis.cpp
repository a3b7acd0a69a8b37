#include "supervisor/watching/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "foundation/base/units.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::supervisor {
namespace {

void blame_sample(Incident& incident, const ProcessSet& children,
                  const ipc::ThreadStatus& thread_status, const std::string& why) {
  if (thread_status.phase() == ipc::Phase::reading && thread_status.plugin() != 0 &&
      thread_status.sample().index != ipc::no_sample) {
    incident.fault.sample = thread_status.sample();
    incident.sample_fault = fmt::format("cannot read{}: {}", children.location(thread_status), why);
  }
}

Incident ending_of(const ProcessSet& children, const ChildProcess& child, std::string kind,
                   const ipc::ThreadStatus& thread_status, const std::string& how, double now) {
  const std::string text =
      fmt::format("{} {} while {}, {} after it started", child.who(), how,
                  children.activity(thread_status), rough_duration(now - child.start_time));
  return incident_of(children, child, std::move(kind), {Failure::Kind::transient, text});
}

bool is_at_work(const ipc::ThreadStatus& helper) {
  return helper.phase() != ipc::Phase::starting && helper.phase() != ipc::Phase::idle;
}

}  // namespace

Incident incident_of(const ProcessSet& children, const ChildProcess& child, std::string kind,
                     const Failure& diagnosis) {
  return {std::move(kind),
          {.failure = diagnosis,
           .loader = child.is_loader() ? std::optional(child.number) : std::nullopt,
           .was_starting = child.status->main.phase() == ipc::Phase::starting,
           .batches = children.board().batches,
           .finished_step = child.status->finished_step,
           .can_be_saved = child.status->can_be_saved}};
}

const ipc::ThreadStatus& busiest_thread(const ChildProcess& child) {
  const ipc::ProcessStatus& status = *child.status;
  if (is_at_work(status.relay)) {
    return status.relay;
  }
  return status.main.phase() == ipc::Phase::waiting_for_save && is_at_work(status.saver)
             ? status.saver
             : status.main;
}

NodeStatus::Suspect suspicion_of(const ChildProcess* child) {
  if (child == nullptr || !child->alive) {
    return NodeStatus::Suspect::nobody;
  }
  if (child->is_loader()) {
    return NodeStatus::Suspect::loader;
  }
  const bool waits = ipc::is_waiting(busiest_thread(*child).phase()) && child->stopped_by == 0;
  return waits ? NodeStatus::Suspect::waiting_rank : NodeStatus::Suspect::working_rank;
}

const ChildProcess* likeliest_suspect(const ProcessSet& children) {
  const ChildProcess& child = *std::ranges::max_element(
      children.all(), {}, [](const ChildProcess& each) { return suspicion_of(&each); });
  return child.alive ? &child : nullptr;
}

std::string stall_text(const ProcessSet& children, const ChildProcess& child,
                       const ipc::ThreadStatus& thread_status, const std::string& how_long) {
  return fmt::format("{} has {} for {} while {}", child.who(),
                     child.stopped_by != 0 ? "been stopped by " + os::signal_name(child.stopped_by)
                                           : "made no progress",
                     how_long, children.activity(thread_status));
}

Incident hang_of(const ProcessSet& children, const ChildProcess& child,
                 const ipc::ThreadStatus& thread_status, const std::string& deadline) {
  const std::string text = stall_text(children, child, thread_status, deadline);
  Incident incident = incident_of(children, child, "hang", {Failure::Kind::transient, text});
  incident.fault.cause = child.stopped_by == 0 ? Fault::Cause::deadline : Fault::Cause::outside;
  if (child.stopped_by == 0) {
    blame_sample(incident, children, thread_status, "it hangs for " + deadline);
  }
  return incident;
}

Incident crash_of(const ProcessSet& children, const ChildProcess& child, double now) {
  const std::string signal = os::signal_name(child.status->crash_signal);
  const ipc::ProcessStatus& status = *child.status;
  const bool in_relay = status.crash.thread == status.relay_thread;
  const ipc::ThreadStatus& thread_status = in_relay ? status.relay : status.main;
  const std::string how =
      fmt::format("crashed with {}{}", signal,
                  in_relay || status.crash.thread == child.process.pid ? "" : " in another thread");
  Incident incident = ending_of(children, child, "crash", thread_status, how, now);
  blame_sample(incident, children, thread_status, "it crashes with " + signal);
  return incident;
}

Incident death_of(const ProcessSet& children, const ChildProcess& child, const os::Exit& exit,
                  bool for_memory, double now) {
  const ipc::ThreadStatus& thread_status = busiest_thread(child);
  if (for_memory) {
    const std::string how = fmt::format(
        "ran out of memory{} and was killed by the kernel",
        exit.peak_bytes > 0 ? ", at a peak of " + rough_size(exit.peak_bytes) + "," : "");
    return ending_of(children, child, "memory", thread_status, how, now);
  }
  constexpr std::array own_doing{0, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  if (std::ranges::count(own_doing, exit.signal) == 0) {
    Incident kill = ending_of(children, child, "kill", thread_status, exit.text(), now);
    kill.fault.cause = Fault::Cause::outside;
    return kill;
  }
  Incident incident = ending_of(children, child, exit.signal != 0 ? "crash" : "exit", thread_status,
                                exit.text(), now);
  blame_sample(incident, children, thread_status, "the process that read it " + exit.text());
  return incident;
}

Incident error_of(const ProcessSet& children, const ChildProcess& child, const Failure& failure) {
  const bool is_transient = failure.kind() == Failure::Kind::transient;
  const std::string who = is_transient ? child.who() + " failed: " : "";
  Incident incident = incident_of(children, child, "error", {failure.kind(), who + failure.what()});
  incident.fault.reported = true;
  if (child.status->blames_sample) {
    incident.fault.sample = child.status->main.sample();
    incident.sample_fault = failure.what();
  }
  return incident;
}

Incident lateness_of(const ProcessSet& children, const ChildProcess& child,
                     const std::string& what) {
  const std::string text = fmt::format("{} {}, and is {}{}", child.who(), what,
                                       child.stopped_by != 0 ? "stopped while " : "still ",
                                       children.activity(busiest_thread(child)));
  return incident_of(children, child, "hang", {Failure::Kind::transient, text});
}

}  // namespace stoker::supervisor
