#include "supervisor/watching/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "foundation/base/units.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::supervisor {
namespace {

Incident incident_of(const ProcessSet& children, const ChildProcess& child, std::string kind,
                     const std::string& diagnosis) {
  return {std::move(kind),
          {.failure = {Failure::Kind::transient, diagnosis},
           .loader = child.is_loader() ? std::optional(child.number) : std::nullopt,
           .was_starting = child.status->main.phase() == ipc::Phase::starting,
           .batches = children.board().batches,
           .finished_step = child.status->finished_step,
           .can_be_saved = child.status->can_be_saved}};
}

void blame_sample(Incident& incident, const ProcessSet& children,
                  const ipc::ThreadStatus& thread_status, const std::string& why) {
  if (thread_status.phase() == ipc::Phase::reading && thread_status.plugin() != 0 &&
      thread_status.sample().index != ipc::no_sample) {
    incident.fault.sample = thread_status.sample();
    incident.sample_fault = fmt::format("cannot read{}: {}", children.location(thread_status), why);
  }
}

std::string ending_text(const ProcessSet& children, const ChildProcess& child,
                        const ipc::ThreadStatus& thread_status, const std::string& how,
                        double now) {
  return fmt::format("{} {} while {}, {} after it started", child.who(), how,
                     children.activity(thread_status), rough_duration(now - child.start_time));
}

bool is_at_work(const ipc::ThreadStatus& helper) {
  return helper.phase() != ipc::Phase::starting && helper.phase() != ipc::Phase::idle;
}

}  // namespace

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
  Incident incident =
      incident_of(children, child, "hang", stall_text(children, child, thread_status, deadline));
  incident.fault.cause = child.stopped_by == 0 ? Fault::Cause::deadline : Fault::Cause::outside;
  if (child.stopped_by == 0) {
    blame_sample(incident, children, thread_status, "it hangs for " + deadline);
  }
  return incident;
}

Incident deadlock_of(const ProcessSet& children, const ChildProcess& rank,
                     const std::string& diagnosis) {
  return incident_of(children, rank, "hang", diagnosis);
}

Incident mismatch_of(const ProcessSet& children, const ChildProcess& rank,
                     const std::string& diagnosis) {
  Incident incident = incident_of(children, rank, "mismatch", "");
  incident.fault.failure = failed(diagnosis);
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
  Incident incident =
      incident_of(children, child, "crash", ending_text(children, child, thread_status, how, now));
  blame_sample(incident, children, thread_status, "it crashes with " + signal);
  return incident;
}

Incident death_of(const ProcessSet& children, const ChildProcess& child, const os::Exit& exit,
                  bool for_memory, double now) {
  const ipc::ThreadStatus& thread_status = busiest_thread(child);
  if (for_memory) {
    const std::string how =
        fmt::format("ran out of memory, at a peak of {}, and was killed by the kernel",
                    rough_size(exit.peak_bytes));
    return incident_of(children, child, "memory",
                       ending_text(children, child, thread_status, how, now));
  }
  constexpr std::array own_doing{0, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  if (std::ranges::count(own_doing, exit.signal) == 0) {
    Incident kill = incident_of(children, child, "kill",
                                ending_text(children, child, thread_status, exit.text(), now));
    kill.fault.cause = Fault::Cause::outside;
    return kill;
  }
  Incident incident = incident_of(children, child, exit.signal != 0 ? "crash" : "exit",
                                  ending_text(children, child, thread_status, exit.text(), now));
  blame_sample(incident, children, thread_status, "the process that read it " + exit.text());
  return incident;
}

Incident error_of(const ProcessSet& children, const ChildProcess& child, const Failure& failure) {
  Incident incident = incident_of(children, child, "error", "");
  incident.fault.failure = failure.kind() == Failure::Kind::transient
                               ? Failure(failure.kind(), child.who() + " failed: " + failure.what())
                               : failure;
  incident.fault.reported = true;
  if (child.status->blames_sample) {
    incident.fault.sample = child.status->main.sample();
    incident.sample_fault = failure.what();
  }
  return incident;
}

Incident lateness_of(const ProcessSet& children, const ChildProcess& child,
                     const std::string& what) {
  return incident_of(children, child, "hang",
                     fmt::format("{} {}, and is {}{}", child.who(), what,
                                 child.stopped_by != 0 ? "stopped while " : "still ",
                                 children.activity(busiest_thread(child))));
}

}  // namespace stoker::supervisor
