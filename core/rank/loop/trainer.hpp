#pragma once

#include "rank/loop/model_loop.hpp"
#include "rank/runtime/checkpointer.hpp"

namespace stoker::loop {

// The training loop. It can save and stop between any two batches, even inside an evaluation. Every
// decision comes from a vote, so all ranks do the same.
class Trainer : public ModelLoop {
 public:
  explicit Trainer(runtime::Runtime& rank);

  // Tries one batch of each evaluation set, if the run is at its beginning. Returns false if that
  // has changed the model, which must then be built again.
  bool check_sanity();

  // Returns when the run has completed or has been stopped.
  ipc::Finished run();

 protected:
  void add_to(runtime::Vote& own) override;
  void on_agreed(const runtime::Vote& agreed) override;
  void on_good_step() override;
  void before_failing() override;

 private:
  // These are in sanity_check.cpp.
  bool checks_sanity() const;
  data::Cursor sanity_cursor(std::size_t set) const;
  void try_evaluation(std::size_t set);

  // These are in saving.cpp.
  void restore_loop(const checkpoint::Opened& opened);
  void restore_plugins(const std::optional<checkpoint::Opened>& opened);
  // Returns a hook's failure, which leaves the rest of the snapshot usable.
  std::optional<plugin::PluginFailure> fill(checkpoint::Snapshot& snapshot);
  void save();
  void take_snapshot();
  void describe_checkpoints(Value& result);

  void loop();
  void run_batch(const data::Work& work, const runtime::NextBatch& next);

  // Does all that is due after a batch and its hooks.
  void end_batch();

  // Saves a step before its evaluations and its epoch's end, if an earlier attempt has lost the
  // step or a save is due. Returns whether training goes on.
  bool save_before_callbacks();
  void end_evaluation(const data::Work& work);
  void close_step();
  void check_best_metric();

  // Adopts a plugin's request to finish early, if there is one, with this as the last step.
  void take_finish_request(std::uint64_t last_step);
  void adopt_finish(const std::optional<plugin::EarlyFinish>& finish);
  void finish_if_due();

  ipc::Recovery recovery_;
  runtime::Checkpointer checkpointer_;
  Value conditions_;  // the settings that an exact resume depends on

  // The next vote sends these two members to the other ranks.
  std::optional<plugin::EarlyFinish> unshared_finish_;
  bool has_best_weights_ = false;

  bool save_is_due_ = false;
  std::uint64_t due_snapshot_ = 0;  // its number
  bool unsaved_ = true;
  std::uint64_t first_step_ = 0;  // the step at which this attempt started
};

}  // namespace stoker::loop
