// A tracker's server lets users clone a run, edit its values, and have an agent run the clone.
//
// Each start stores a recipe in the run's folder, which the tracker keeps on its server. For a
// clone, the tracker returns JSON with these keys:
//
//   recipe            as it was stored
//   edits, removed    the new texts by key, and the keys that were deleted
//   name              of the clone's folder, which stays the same when the clone is to continue
//   has_checkout      whether the working directory is the root of a checkout
//   hidden_variables  those that would make the user's own code join the clone's remote run
//   stopped_status    the exit status that the agent takes for a stop
#pragma once

#include "launch/run/git_state.hpp"
#include "launch/run/training.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::launch {

// `request.document` must be set.
void store_recipe(const journal::RunFolder& folder, const TrainingRequest& request, bool is_resume,
                  const config::Config& config, const GitState& git);

// Returns the exit status. `python` is the interpreter that the agent has prepared, or "".
int run_clone(const std::string& tracker, const os::Path& python,
              const std::vector<std::string>& words, supervisor::Context& context);

}  // namespace stoker::launch
