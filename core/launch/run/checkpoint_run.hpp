// What `eval`, `predict` and `export` share: a run's config and one of its checkpoints. The
// run's folder is only read, so the run may be live.
#pragma once

#include "launch/preflight/preflight.hpp"
#include "storage/review/choice.hpp"

namespace stoker::launch {

struct CheckpointRequest {
  std::string target;      // a run's folder, a checkpoint's or a sweep's
  std::string checkpoint;  // as review::choose_checkpoint takes it
  std::vector<std::string> sets;
  std::vector<std::string> overrides;
};

class CheckpointRun {
 public:
  CheckpointRun(const CheckpointRequest& request, stoker_task task, supervisor::Context& context);

  const review::Choice& choice() const { return choice_; }
  unsigned ranks() const { return prepared_.settings.runtime.ranks; }

  // Returns whether the dataset to predict does its own sharding.
  bool has_shards_of_its_own() const;

  // Logs the reason if it fails. Predicting needs a spool file for each rank.
  supervisor::RunEnd run(const std::vector<std::string>& spools = {});
  // Has the model write its weights into an empty folder.
  supervisor::RunEnd export_to(const os::Path& folder);

 private:
  supervisor::RunEnd run_task(ipc::Task task);
  Prepared prepare_config(const CheckpointRequest& request);
  void choose_sets(const std::vector<std::string>& named);
  void warn_of_changed_data() const;

  supervisor::Context* context_;
  stoker_task task_;
  review::Choice choice_;
  std::vector<std::string> overridden_sets_;
  Prepared prepared_;
  std::vector<std::string> sets_;
};

}  // namespace stoker::launch
