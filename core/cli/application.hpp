// What `eval` and `predict` share: a run's config and one of its checkpoints, applied to data. The
// run's folder is only read, so the run may be live.
#pragma once

#include "cli/preflight.hpp"
#include "review/choice.hpp"
#include "syntax/arguments.hpp"

namespace stoker::cli {

class Application {
 public:
  Application(const syntax::Arguments& arguments, stoker_task task,
              supervisor::Surroundings& surroundings);

  const review::Choice& choice() const { return choice_; }
  unsigned ranks() const { return prepared_.assignment.settings.runtime.ranks; }

  // Of the set to predict.
  bool has_shards_of_its_own() const;

  // Says why, if it fails. To predict, it needs a spool for each rank.
  supervisor::Ending run(const std::vector<std::string>& spools = {});

 private:
  Prepared prepare_config(const syntax::Arguments& arguments);
  void choose_sets(const std::vector<std::string>& named);
  void warn_of_changed_data() const;

  supervisor::Surroundings* surroundings_;
  stoker_task task_;
  review::Choice choice_;
  std::vector<std::string> overridden_sets_;
  Prepared prepared_;
  std::vector<std::string> sets_;
};

}  // namespace stoker::cli
