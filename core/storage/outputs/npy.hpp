// Predictions as NumPy's arrays, none of which needs pickle.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/outputs/spool.hpp"

namespace stoker::outputs {

using Sink = std::function<void(std::string_view bytes)>;

struct NpyFile {
  std::string suffix;  // "" for the first output, and for others as ".class"
  std::function<void(const Sink&)> write;
};

// One for each output, and ".index" unless the rows are the samples 0 to N-1. An output whose shape
// varies is written end to end, with a ".shapes" beside it. Valid while `predictions` is.
std::vector<NpyFile> npy_files(const Predictions& predictions);

}  // namespace stoker::outputs
