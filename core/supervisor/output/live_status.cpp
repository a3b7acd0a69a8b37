#include "supervisor/output/live_status.hpp"

#include <unistd.h>

#include "foundation/os/network.hpp"

namespace stoker::supervisor {
namespace {

Value process_entry(std::string_view role, const Value& rank, pid_t pid, std::string_view phase) {
  return Value::table(
      {{"role", role}, {"rank", rank}, {"pid", pid}, {"phase", phase}, {"host", os::host_name()}});
}

Value watchers(pid_t keeper, bool stopping) {
  return Value::list_of(std::array{
      process_entry("keeper", Value(), keeper, "watching"),
      process_entry("supervisor", Value(), ::getpid(), stopping ? "stopping" : "watching")});
}

}  // namespace

Value processes_of(const ProcessSet& children, pid_t keeper) {
  Value processes =
      keeper != 0 ? watchers(keeper, children.board().stop_signal != 0) : Value::list();
  for (const ChildProcess& child : children.all()) {
    if (child.alive) {
      processes.push(process_entry(child.role, children.trains() ? Value(child.rank) : Value(),
                                   child.process.pid, ipc::phase_name(child.status->main.phase())));
    }
  }
  return processes;
}

void list_spares(const Spares& spares, Value& processes) {
  for (const Spares::Shown& spare : spares.shown()) {
    processes.push(
        process_entry("spare", spare.rank, spare.pid,
                      ipc::phase_name(spare.is_ready ? ipc::Phase::idle : ipc::Phase::starting)));
  }
}

void LiveStatus::update(const RunProgress& progress, const Value& training_processes, bool stopping,
                        const std::string& stall, double now) {
  constexpr double interval_seconds = 0.2;
  next_time_ = now + interval_seconds;
  Value processes = !is_closed_ || trackers_ != nullptr ? watchers(keeper_, stopping || is_closed_)
                                                        : Value::list();
  for (const Value& list : {is_closed_ ? Value() : training_processes,
                            trackers_ != nullptr ? processes_of(*trackers_) : Value()}) {
    for (const Value& process : list.items()) {
      processes.push(process);
    }
  }
  Value status = Value::table({{"pid", keeper_},
                               {"host", os::host_name()},
                               {"uid", ::geteuid()},
                               {"step", progress.step},
                               {"epoch", progress.epoch},
                               {"total_steps", progress.total_steps},
                               {"restarts", progress.restarts},
                               {"replaced_loaders", progress.replaced_loaders},
                               {"snapshot_step", progress.snapshot_step},
                               {"metrics", recorder_->metrics()},
                               {"stall", stall},
                               {"processes", processes}});
  recorder_->restart_check().describe_in(status);
  if (status != published_) {
    published_ = status;
    recorder_->publish(status);
  }
}

}  // namespace stoker::supervisor
