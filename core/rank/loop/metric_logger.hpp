#pragma once

#include <deque>

#include "rank/loop/finite_guard.hpp"
#include "rank/loop/throughput_meter.hpp"

namespace stoker::loop {

// Turns the ranks' accounts of batches into metrics and progress. An account comes up to a few
// batches after its own has run.
class MetricLogger {
 public:
  MetricLogger(ipc::Child& child, const data::Plan& plan, const data::Quarantine& quarantine,
               LoopState& state);

  void start_timing(double now) { meter_ = ThroughputMeter(now); }
  ThroughputMeter& meter() { return meter_; }
  // Since the last "progress" record.
  void report_time_left_over(double now);

  // The steps that follow are the first that a restart would redo.
  void note_checkpoint() { steps_since_checkpoint_ = 0; }

  // `rows` are all ranks'.
  void expect(const data::Work& work, std::uint64_t rows) { awaited_.push_back({work, rows}); }
  void pass_over(const data::Work& dry) { enter_evaluation({dry, 0}, {}); }
  // For the oldest that is awaited. Returns whether that was an update, and a good one.
  bool enter(const runtime::BatchResult& result);

  // These three need all accounts entered. The first returns the set's metrics.
  Value close_evaluation(const data::Work& work, const runtime::MetricSums& of_whole_set);
  void close_run(double now);
  void throw_if_useless() const { guard_.throw_if_useless(); }

  void report_progress_if_due(double now);

 private:
  struct Awaited {
    data::Work work;
    std::uint64_t rows;
  };

  bool enter_step(const Awaited& batch, const runtime::BatchResult& result);
  void enter_evaluation(const Awaited& batch, const runtime::BatchResult& result);
  void secure_loss(const runtime::MetricSums& step);
  void log_window(const data::Work& last);
  void log_metrics(const data::Work& work, const Value& metrics, const Value& weight = {});
  void report_progress(double now);

  ipc::Child* child_;
  const data::Plan* plan_;
  LoopState* state_;
  FiniteGuard guard_;
  ThroughputMeter meter_{0};
  std::deque<Awaited> awaited_;
  data::Work entered_;  // the latest update
  std::uint64_t steps_since_checkpoint_ = 0;
};

}  // namespace stoker::loop
