// The built-in clients of the rank runtime. Each ends by sending ipc::Finished or a Failure, unless
// it throws before its first batch.
#pragma once

#include "rank/runtime/runtime.hpp"

namespace stoker::loop {

void train(runtime::Runtime& rank);

// Evaluates or predicts with one checkpoint, and never saves.
void evaluate(runtime::Runtime& rank, const ipc::task::Evaluate& task);

// Loads one checkpoint into the model, and has the model write its weights.
void export_weights(runtime::Runtime& rank, const ipc::task::Export& task);

// Takes training batches as a model would, and does nothing with them: one epoch to warm up, and
// then whole epochs for at least a second.
void bench_data(runtime::Runtime& rank);

}  // namespace stoker::loop
