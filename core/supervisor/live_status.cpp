#include "supervisor/live_status.hpp"

#include <unistd.h>

#include "os/spawn.hpp"

namespace stoker::supervisor {
namespace {

Value process_entry(std::string_view role, const Value& rank, pid_t pid, std::string_view phase) {
  return Value::table({{"role", role}, {"rank", rank}, {"pid", pid}, {"phase", phase}});
}

}  // namespace

void LiveStatus::update(const Standing& standing, const Group* group, bool stopping, double now) {
  constexpr double interval_seconds = 0.2;
  if (recorder_ == nullptr || now < next_time_) {
    return;
  }
  next_time_ = now + interval_seconds;
  Value processes = Value::list();
  if (group != nullptr || trackers_ != nullptr) {
    processes.push(process_entry("keeper", Value(), keeper_, "watching"));
    processes.push(process_entry("supervisor", Value(), ::getpid(),
                                 stopping || group == nullptr ? "stopping" : "watching"));
  }
  for (const Crew* crew : {static_cast<const Crew*>(group), trackers_}) {
    for (std::size_t at = 0; crew != nullptr && at < crew->members().size(); ++at) {
      if (const Member& member = crew->members()[at]; member.alive) {
        processes.push(process_entry(member.role, crew->trains() ? Value(0) : Value(),
                                     member.process.pid,
                                     link::phase_name(member.seat->main.phase())));
      }
    }
  }
  const Value status = Value::table({{"pid", keeper_},
                                     {"host", os::host_name()},
                                     {"uid", ::geteuid()},
                                     {"step", standing.step},
                                     {"epoch", standing.epoch},
                                     {"total_steps", standing.total_steps},
                                     {"restarts", standing.restarts},
                                     {"replaced_loaders", standing.replaced_loaders},
                                     {"processes", processes}});
  if (status != published_) {
    published_ = status;
    recorder_->publish(status);
  }
}

}  // namespace stoker::supervisor
