#include "rank/runtime/runtime.hpp"

#include <fmt/core.h>

#include "foundation/os/clock.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/relay.hpp"
#include "rank/device/kinds.hpp"

namespace stoker::runtime {
namespace {

std::optional<device::Device> open_device(ipc::Child& child) {
  const std::string& kind = child.job().config["runtime"]["device"].text();
  if (kind == "cpu") {
    return std::nullopt;
  }
  return std::make_optional<device::Device>(device::open_driver(kind, child.local_rank()),
                                            child.status().main);
}

}  // namespace

Runtime::Runtime(ipc::Child& child)
    : services_(child, child.job(), plugin::Cache::Role::reader),
      device_(open_device(child)),
      world_(child, services_.ranks, device()),
      extensions_(services_, world_, device()),
      consensus_(child, world_) {
  if (device_) {
    readings_.emplace("stoker-readings");
  }
}

void Runtime::set_step(std::uint64_t step) {
  services_.plugin_log.set_step(step);
  world_.set_step(step);
}

void Runtime::publish(std::uint64_t step, std::uint64_t epoch) const {
  if (child().local_rank() == 0) {
    child().board().step = step;
    child().board().epoch = epoch;
  }
}

void Runtime::flush() {
  services_.plugin_log.flush();
  child().channel().flush();
}

bool Runtime::flush_if_due(std::uint64_t step, double now) {
  // Sending each step's record by itself would wake two threads of the supervisor at every step.
  constexpr double interval_seconds = 0.05;
  if (now - last_flush_time_ < interval_seconds) {
    return false;
  }
  last_flush_time_ = now;
  read_device_if_due(step, now);
  flush();
  return true;
}

// Records the device's utilisation and memory every few seconds. It uses a thread, since the driver
// may be slow to answer.
void Runtime::read_device_if_due(std::uint64_t step, double now) {
  constexpr double interval_seconds = 5;
  if (!readings_ || now < next_reading_time_ || readings_->backlog() > 0) {
    return;
  }
  next_reading_time_ = now + interval_seconds;
  readings_->post([child = services_.child, driver = device_->shared_driver(), step] {
    const device::Usage usage = driver->usage();
    const std::string prefix = fmt::format("system/gpu{}_", child->rank());
    Value values = Value::table({{prefix + "memory_bytes", usage.memory_bytes}});
    if (usage.busy_share) {
      values.set(prefix + "use", *usage.busy_share);
    }
    child->record(Value::table({{"type", "readings"}, {"step", step}, {"values", values}}));
  });
}

void Runtime::report(const std::function<ipc::ChildMessage()>& work) {
  try {
    const ipc::ChildMessage message = work();
    child().send(message);
    if (std::holds_alternative<ipc::RebuildRanks>(message)) {
      wait_for_failure();
    }
  } catch (const plugin::PluginFailure& failure) {
    const bool is_transient = failure.kind() == Failure::Kind::transient;
    const std::string where =
        world_.ranks() == 1 || is_transient ? "" : fmt::format("on rank {}: ", world_.rank());
    child().send(Failure(failure.kind(), where + failure.what()));
    // If the run restarts in order to save, the shutdown hooks belong to that attempt's end.
    if (!is_transient && child().status().can_be_saved) {
      wait_for_failure();
    }
  } catch (const std::exception& thrown) {
    child().send(as_failure(thrown));
  }
}

// Returns once the supervisor has decided that the run fails. A restart ends the process instead.
void Runtime::wait_for_failure() const {
  enter(ipc::Phase::idle);
  while (!child().board().has_failed) {
    os::sleep_seconds(0.002);
  }
}

void Runtime::shut_down() {
  plugin::Relay::of_this_process().shut_down();
  flush();
}

}  // namespace stoker::runtime
