// What a task needs so that an agent can run its clone, and what that clone's run reads back.
#pragma once

#include "task.hpp"

namespace clearml {

// Writes the hyperparameters, the config, and the recipe that `stoker clone` follows.
void describe_config(const Task& task, const stoker::TrackedRun& run, const stoker::Event& start);

// Writes the repository, the commit, the diff, the packages and the entry point.
void describe_code(const Task& task, const stoker::TrackedRun& run, const stoker::Host& host);

// Returns the JSON that `stoker clone` needs, for the task that the agent has named.
Json fetch_clone(Session& session);

// Returns the id of the task that an agent is running as this run, or "".
std::string agents_task(const stoker::TrackedRun& run);

}  // namespace clearml
