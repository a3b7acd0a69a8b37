// Which of a run's checkpoints the user means.
#pragma once

#include <cstdint>
#include <string>

#include "storage/journal/run_folder.hpp"

namespace stoker::review {

struct Choice {
  journal::RunFolder folder;
  std::uint64_t step = 0;
  std::string reason;  // as "the last"; "" if it was named

  os::Path path() const;
};

// `path` is a run's folder, or one of its checkpoints. `which` is "best", "last" or a step; "" is
// the best if the run has one, and else the last.
Choice choose_checkpoint(const os::Path& path, const std::string& which);

// The safetensors file that a run's folder, a checkpoint's or a file itself stands for.
os::Path weights_at(const os::Path& path);

}  // namespace stoker::review
