#pragma once

#include <cstdint>
#include <optional>

#include "data/feed.hpp"
#include "train/finite_guard.hpp"
#include "train/learner.hpp"
#include "train/loop_state.hpp"
#include "train/meter.hpp"
#include "train/saver.hpp"

namespace stoker::train {

// The rank's loop. It can save and stop between any two batches, inside an evaluation too.
class Trainer {
 public:
  explicit Trainer(link::Child& child);

  // Returns the "finished" message, for a run that has completed or has been stopped.
  Value run();
  // Dismisses the loaders, and calls the plugins' last hooks.
  void shut_down();

 private:
  std::optional<checkpoint::Opened> open_checkpoint();
  void restore(const checkpoint::Opened& opened);
  void loop();
  const data::BatchView* take_batch(const data::Work& work);
  void consume(const data::Work& work, const data::BatchView& view);
  void train_on(const stoker_batch& batch);

  void evaluate_on(const data::Work& work, const stoker_batch& batch);
  void close_step();
  void check_best_metric();
  void finish_if_asked();
  void log_window();
  void log_metrics(std::size_t set, std::uint64_t step, const Value& metrics);
  void report_progress(double now);
  void save_if_requested();
  void save();
  stoker_clock clock_at(std::uint64_t step) const;
  Value outcome() const;

  link::Child* child_;
  link::Board* board_;
  data::Plan plan_;
  plugin::Services services_;
  checkpoint::Store store_;
  data::Feed feed_;
  LoopState state_;
  FiniteGuard guard_;
  std::optional<Learner> learner_;
  std::optional<Saver> saver_;
  Meter meter_{0};
  BatchReport report_;
  std::vector<std::uint64_t> random_keys_;  // by set
  Value conditions_;
  bool unsaved_ = true;
  std::uint32_t saves_granted_ = 0;
  double last_flush_time_ = 0;
};

}  // namespace stoker::train
