#include "rank/loop/throughput_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stoker::loop {

void ThroughputMeter::count_step(std::uint64_t samples, const runtime::MetricSums& metrics) {
  ++steps_;
  samples_ += samples;
  metrics_.add(metrics);
}

bool ThroughputMeter::is_due(double now) const {
  constexpr double window_seconds = 0.5;
  return has_steps() && (!has_reported_ || now - window_start_ >= window_seconds);
}

Value ThroughputMeter::take_spent(double now) {
  // Microseconds are enough, and keep the journal short.
  const auto rounded = [](double seconds) { return std::round(seconds * 1e6) / 1e6; };
  return Value::table({{"all", rounded(now - std::exchange(window_start_, now))},
                       {"data", rounded(std::exchange(waited_, 0))},
                       {"ranks", rounded(std::exchange(waited_for_ranks_, 0))},
                       {"saving", rounded(std::exchange(saving_, 0))}});
}

Value ThroughputMeter::report(double now, std::uint64_t step, std::uint64_t epoch,
                              std::uint64_t total_steps) {
  const double seconds = std::max(now - window_start_, 1e-9);
  Value record = Value::table({{"type", "progress"},
                               {"step", step},
                               {"total_steps", total_steps},
                               {"epoch", epoch},
                               {"loss", metrics_.means("train")["train/loss"]},
                               {"samples_per_s", static_cast<double>(samples_) / seconds},
                               {"step_seconds", seconds / static_cast<double>(steps_)},
                               {"data_wait", std::min(waited_ / seconds, 1.0)}});
  if (std::exchange(has_reported_, true) && total_steps > 0) {
    timed_seconds_ += seconds;
    timed_steps_ += steps_;
    record.set("seconds_left", static_cast<double>(total_steps - step) * timed_seconds_ /
                                   static_cast<double>(timed_steps_));
  }
  record.set("spent", take_spent(now));
  steps_ = 0;
  samples_ = 0;
  metrics_.clear();
  return record;
}

}  // namespace stoker::loop
