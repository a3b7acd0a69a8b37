// Predictions are written as NumPy arrays that load without pickle.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/outputs/spool.hpp"

namespace stoker::outputs {

using Sink = std::function<void(std::string_view bytes)>;

struct NpyFile {
  std::string suffix;  // "" for the first output; for others the name, such as ".class"
  std::function<void(const Sink&)> write;
};

// Returns a file for each output, and ".index" unless the rows are the samples 0 to N-1. An output
// whose shape varies is concatenated, and gets a ".shapes" file. `predictions` must outlive them.
std::vector<NpyFile> npy_files(const Predictions& predictions);

}  // namespace stoker::outputs
