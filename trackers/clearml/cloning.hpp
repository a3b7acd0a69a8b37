// What a task needs so that an agent can run its clone, and what that clone's run reads back.
#pragma once

#include <map>

#include "task.hpp"

namespace clearml {

// Writes the hyperparameters, the config, and the recipe that `stoker clone` follows.
void describe_config(const Task& task, const stoker::TrackedRun& run, const stoker::Event& start);

// Writes the repository, the commit, the diff, the packages and the entry point.
void describe_code(const Task& task, const stoker::TrackedRun& run, const stoker::Host& host);

// Returns the JSON that `stoker clone` needs, for the task that the agent has named.
Json fetch_clone(Session& session);

// Tells which starts of a run an agent has made. That holds under `sync` too.
class Starts {
 public:
  Starts() = default;
  explicit Starts(const stoker::TrackedRun& run);

  // Returns the id of the task for which an agent began the run, or "".
  const std::string& agents_task() const { return agents_task_; }
  bool is_agents(double time) const;

 private:
  std::map<double, bool> is_agents_;  // by the time of each start
  std::string agents_task_;
};

}  // namespace clearml
