#pragma once

#include <cstdint>

#include "foundation/base/value.hpp"
#include "rank/runtime/metric_sums.hpp"

namespace stoker::loop {

// Measures throughput for "progress" records. Checkpoints store none of its state.
class ThroughputMeter {
 public:
  explicit ThroughputMeter(double now) : window_start_(now) {}

  void count_waits(double for_data, double for_ranks) {
    waited_ += for_data;
    waited_for_ranks_ += for_ranks;
  }
  void count_save(double seconds) { saving_ += seconds; }
  void count_step(std::uint64_t samples, const runtime::MetricSums& metrics);

  // The first step is reported at once, and later ones twice a second.
  bool is_due(double now) const;
  bool has_steps() const { return steps_ > 0; }

  // take_spent() and report() both end the current window.
  Value take_spent(double now);
  Value report(double now, std::uint64_t step, std::uint64_t epoch, std::uint64_t total_steps);

 private:
  double window_start_;
  double waited_ = 0;
  double waited_for_ranks_ = 0;
  double saving_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t samples_ = 0;
  runtime::MetricSums metrics_;
  bool has_reported_ = false;
  // These totals include evaluations and saves, but not the first step, which warms up.
  double timed_seconds_ = 0;
  std::uint64_t timed_steps_ = 0;
};

}  // namespace stoker::loop
