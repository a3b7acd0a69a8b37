#include "rank/runtime/device_readings.hpp"

#include <fmt/core.h>

namespace stoker::runtime {

void DeviceReadings::take_if_due(std::uint64_t step, double now) {
  constexpr double interval_seconds = 5;
  if (now < next_time_ || queue_.backlog() > 0) {
    return;
  }
  next_time_ = now + interval_seconds;
  queue_.post([child = child_, driver = driver_, step] {
    const device::Usage usage = driver->usage();
    const std::string prefix = fmt::format("system/gpu{}_", child->rank());
    Value values = Value::table({{prefix + "memory_bytes", usage.memory_bytes}});
    if (usage.busy_share) {
      values.set(prefix + "use", *usage.busy_share);
    }
    child->record(Value::table({{"type", "readings"}, {"step", step}, {"values", values}}));
  });
}

}  // namespace stoker::runtime
