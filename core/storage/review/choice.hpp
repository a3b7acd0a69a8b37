// The checkpoint that the user has selected from a run.
#pragma once

#include <cstdint>
#include <string>

#include "storage/journal/run_folder.hpp"

namespace stoker::review {

struct Choice {
  journal::RunFolder folder;
  std::uint64_t step = 0;
  std::string reason;  // such as "the last"; "" if the user named the checkpoint

  os::Path path() const;
};

// `path` is a run's folder or a checkpoint's. `which` is "best", "last" or a step. "" means the
// best checkpoint if the run has one, and otherwise the last.
Choice choose_checkpoint(const os::Path& path, const std::string& which);

// Returns what checkpoint::open_weights takes, for a file or a run's, checkpoint's or model's
// folder.
os::Path weights_at(const os::Path& path);

}  // namespace stoker::review
