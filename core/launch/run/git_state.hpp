// What git says about the code that a run starts from.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/secrets.hpp"
#include "foundation/os/files.hpp"

namespace stoker::launch {

// The longest that git_state() waits.
inline constexpr double git_seconds = 6;

struct GitState {
  // It has git_commit, git_dirty, git_branch, git_remote and git_root, or is null.
  Value description;
  // It is "" if the tree is clean, and if the changes are too large, not UTF-8, or in a submodule.
  std::string diff{};
  // These files of the run's code lie outside the repository.
  std::vector<std::string> outside{};
};

// Describes the repository of the first folder that is in one. The run's kept code counts in place
// of today's files. Other untracked files don't count, since runs/ is often among them.
GitState git_state(const std::vector<os::Path>& folders, const Secrets& secrets);

}  // namespace stoker::launch
