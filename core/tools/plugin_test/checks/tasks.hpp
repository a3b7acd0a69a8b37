// The parts of `stoker plugins test` that load plugins. Each sends its findings as records.
#pragma once

#include "rank/runtime/runtime.hpp"

namespace stoker::plugin_test {

// These two run in the probe.
void test_set(ipc::Child& child, const ipc::Job& job, const ipc::task::TestSet& task);
void test_tracker(ipc::Child& child, const ipc::Job& job, const ipc::task::TestTracker& task);

// This runs in a rank.
void test_training(runtime::Runtime& rank);

}  // namespace stoker::plugin_test
