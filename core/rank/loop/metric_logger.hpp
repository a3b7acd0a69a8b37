#pragma once

#include <deque>

#include "rank/loop/finite_guard.hpp"
#include "rank/loop/throughput_meter.hpp"

namespace stoker::loop {

// Turns the ranks' batch results into metrics and progress records. A batch's result arrives up to
// a few batches after that batch has run.
class MetricLogger {
 public:
  MetricLogger(ipc::Child& child, const data::Plan& plan, const data::Quarantine& quarantine,
               LoopState& state);

  void start_timing(double now) { meter_ = ThroughputMeter(now); }
  ThroughputMeter& meter() { return meter_; }
  // Records how the time since the last "progress" record was spent.
  void report_time_left_over(double now);

  void note_checkpoint() { early_losses_ = after_checkpoint; }
  void note_snapshot() { early_losses_ = std::max(early_losses_, after_snapshot); }

  // Registers a batch whose result will come later. `rows` is the sum over all ranks.
  void expect(const data::Work& work, std::uint64_t rows) { awaited_.push_back({work, rows}); }
  void pass_over(const data::Work& dry) { add_evaluation({dry, 0}, {}); }
  // Adds the oldest awaited batch's result. Returns whether that batch made a good update.
  bool add_result(const runtime::BatchResult& result);

  // The next three functions require that all results have been entered.
  Value close_evaluation(const data::Work& work, const runtime::MetricSums& of_whole_set);
  void close_run(double now);
  void throw_if_never_finite() const { guard_.throw_if_never_finite(); }

  void report_progress_if_due(double now);

 private:
  // This many steps send their losses at once.
  static constexpr std::uint64_t after_checkpoint = 32;
  static constexpr std::uint64_t after_snapshot = 2;

  struct Awaited {
    data::Work work;
    std::uint64_t rows;
  };

  bool add_step(const Awaited& batch, const runtime::BatchResult& result);
  void add_evaluation(const Awaited& batch, const runtime::BatchResult& result);
  void send_loss_early(const runtime::MetricSums& step);
  void log_window(const data::Work& last);
  void log_metrics(const data::Work& work, const Value& metrics, const Value& weight = {});
  void report_progress(double now);

  ipc::Child* child_;
  const data::Plan* plan_;
  LoopState* state_;
  FiniteGuard guard_;
  ThroughputMeter meter_{0};
  std::deque<Awaited> awaited_;
  data::Work last_update_;
  std::uint64_t early_losses_ = after_checkpoint;
};

}  // namespace stoker::loop
