#pragma once

#include <deque>
#include <set>
#include <string>

#include "base/secret_marks.hpp"
#include "checkpoint/store.hpp"
#include "data/plan.hpp"
#include "plugin/instance.hpp"
#include "plugin/shapes.hpp"
#include "train/predictor.hpp"
#include "train/reports.hpp"

namespace stoker::train {

// A rank's plugins, the model and the hooks, addressed as one.
class Learner {
 public:
  Learner(const data::Plan& plan, plugin::Services& services, device::Device* device,
          bool starts_afresh);

  const stoker_set* set(std::size_t number) const { return run_.set(number); }

  void train(const stoker_batch& batch, BatchReport& report);
  // Or predicts, if that is the task.
  void evaluate(const stoker_batch& batch, BatchReport& report);

  bool ends_evaluations() const { return model_api_.end_evaluation != nullptr && !predictor_; }
  Tally end_evaluation(const stoker_set* set, const stoker_clock& clock);
  bool repeats_evaluations() const;

  void after_batch(const stoker_batch& batch);
  void after_evaluation(const stoker_set* set, const stoker_clock& clock, const Value& metrics);
  // False if no plugin wants to know.
  bool after_epoch(const stoker_clock& clock);

  // Callbacks that write files may fail when they are made a second time. From now on such a
  // failure is only reported, since it must not keep the training from being saved.
  void tolerate_failing_callbacks() { tolerates_failures_ = true; }

  // Only rank 0 has a snapshot. A hook that fails is left out of it, and its failure is returned.
  [[nodiscard]] std::optional<plugin::PluginFailure> save(checkpoint::Snapshot* snapshot);
  // The checksum of all that the model would save. All ranks call this, and only rank 0 gets it.
  std::string model_checksum(bool is_first_rank);
  void load(const checkpoint::Opened& opened);

  // What the bits of an update depend on, as far as the model is concerned.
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

  link::Child* child_;
  device::Device* device_;
  SecretMarks secret_marks_;
  plugin::RunView run_;
  plugin::Instance model_;
  stoker_model_api model_api_;
  std::deque<Hook> hooks_;
  std::optional<Predictor> predictor_;
  bool tolerates_failures_ = false;
  std::set<std::string> failed_tables_;
};

}  // namespace stoker::train
