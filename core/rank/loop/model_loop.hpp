#pragma once

#include "rank/loop/metric_logger.hpp"
#include "rank/loop/model_and_hooks.hpp"
#include "rank/runtime/synced_batches.hpp"

namespace stoker::loop {

// What training and evaluating share: running the model on the batches that the ranks have agreed
// on, and turning its reports into metrics.
class ModelLoop : public runtime::SyncedBatches::Client {
 public:
  // Stops the loaders, and calls the plugins' shutdown hooks.
  void shut_down();

 protected:
  explicit ModelLoop(runtime::Runtime& rank);

  void on_agreed(const runtime::Vote& agreed) override;

  // This is called for each good update, once all ranks know of it.
  virtual void on_good_step() {}

  // This is called before the run fails for a batch that the model has not seen.
  virtual void before_failing() {}

  // Starts the loaders at `first`, and builds the model and the hooks, concurrently if possible.
  void build_model(const data::Cursor& first, const checkpoint::Opened* opened);

  // Returns nothing if the run stops before this batch. Throws if the batch can't be loaded.
  std::optional<runtime::NextBatch> take(const data::Work& work);
  [[noreturn]] void fail_together(const runtime::NextBatch& next);

  stoker_batch batch_of(const data::Work& work, const data::BatchView& view,
                        const runtime::NextBatch& next, const stoker_clock& clock);
  void run_model(const data::Work& work, const stoker_batch& batch, runtime::BatchReport& report);

  // Skips a stream's empty batch. Returns whether the pass is over.
  bool pass_over(const data::Work& work);

  // Call this after a set's last batch. Returns the set's metrics.
  Value close_evaluation(const data::Work& work);

  stoker_clock present_clock() const {
    return {sizeof(stoker_clock), state_.cursor.step, state_.cursor.epoch};
  }

  bool has_completed() const { return stop_signal_ == 0 && !plan_.schedule.next(state_.cursor); }
  ipc::Finished outcome();

  runtime::Runtime* rank_;
  data::Plan plan_;
  runtime::SyncedBatches batches_;
  LoopState state_;
  MetricLogger metrics_;
  std::optional<ModelAndHooks> model_;
  int stop_signal_ = 0;

 private:
  std::vector<std::uint64_t> random_keys_;  // by set
};

}  // namespace stoker::loop
