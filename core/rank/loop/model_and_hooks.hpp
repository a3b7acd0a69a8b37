#pragma once

#include <deque>
#include <set>
#include <string>

#include "data/order/plan.hpp"
#include "foundation/base/secret_marks.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"
#include "host/plugin/snapshot_writer.hpp"
#include "rank/loop/predictor.hpp"
#include "rank/runtime/batch_report.hpp"
#include "rank/runtime/runtime.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::loop {

// Owns a rank's model and hooks, and calls them together.
class ModelAndHooks {
 public:
  // `opened` is what will be loaded, or null at the start of a run.
  ModelAndHooks(const data::Plan& plan, runtime::Runtime& rank, const checkpoint::Opened* opened);

  const stoker_set* set(std::size_t number) const { return run_.set(number); }

  void train(const stoker_batch& batch, runtime::BatchReport& report);
  // Calls the model's `predict` instead if the task is to predict.
  void evaluate(const stoker_batch& batch, runtime::BatchReport& report);

  bool ends_evaluations() const { return model_api_.end_evaluation != nullptr && !predictor_; }
  runtime::MetricSums end_evaluation(const stoker_set* set, const stoker_clock& clock);
  bool repeats_evaluations() const;

  void after_batch(const stoker_batch& batch);
  void after_evaluation(const stoker_set* set, const stoker_clock& clock, const Value& metrics);
  // Returns false if no plugin has an after_epoch callback.
  bool after_epoch(const stoker_clock& clock);

  // Callbacks that write files may fail when a restart repeats them. After this call, such a
  // failure is only a warning, since it must not keep the training from being saved.
  void tolerate_failing_callbacks() { tolerates_failures_ = true; }

  // A hook that fails is left out of the snapshot, and its failure is returned.
  [[nodiscard]] std::optional<plugin::PluginFailure> save(checkpoint::Snapshot& snapshot);
  // Returns the checksum of all that this rank would save of the model. All ranks call this.
  std::string model_checksum();

  // Returns 0 if the model gives no estimate.
  std::uint64_t checkpoint_bytes();

  void load(const checkpoint::Opened& opened);

  // Returns the weights that the model has not written to the folder itself.
  checkpoint::TensorFile export_weights(const checkpoint::Opened& opened,
                                        const std::string& folder);

  // Returns the model's description of what its exact results depend on, such as its BLAS library.
  std::string numerics();

 private:
  struct Hook {
    Hook(const config::PluginUse& use, plugin::Services& services, unsigned threads,
         const stoker_run* run);

    plugin::Instance instance;
    stoker_hook_api api;
  };

  template <class Function, class... Arguments>
  void call_back(plugin::Instance& instance, Function function, Arguments... arguments);

  plugin::SnapshotWriter writer_for(checkpoint::Snapshot& snapshot, const std::string& prefix);

  runtime::Runtime* rank_;
  SecretMarks secret_marks_;
  plugin::RunView run_;
  plugin::Instance model_;
  stoker_model_api model_api_;
  std::deque<Hook> hooks_;
  std::optional<Predictor> predictor_;
  bool tolerates_failures_ = false;
  std::set<std::string> failed_tables_;
};

}  // namespace stoker::loop
