// Reads and writes weights outside of training.
#pragma once

#include "storage/checkpoint/store.hpp"

namespace stoker::checkpoint {

// Hugging Face's index names the files over which a model's tensors are spread.
inline constexpr const char* weights_index = "model.safetensors.index.json";

// Opens a safetensors file, an index of such files, or a checkpoint's folder as the group "model".
// What is part of a checkpoint has its checksums verified.
Opened open_weights(const os::Path& path, const Store::Progress& progress);

// Checks only the weights' files now, since the others may have been deleted. Throws if they are
// damaged.
Opened open_for_reading(const Store& store, std::uint64_t step, const Store::Progress& progress);

// Writes the folder's model.safetensors, unless there are no weights.
void write_weights(TensorFile weights, const os::Path& folder, const Store::Progress& progress);

}  // namespace stoker::checkpoint
