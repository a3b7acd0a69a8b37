#pragma once

#include <cstdint>
#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Marks a sample without a label, such as a sample that will be skipped.
inline constexpr std::int64_t no_class = INT64_MIN;

// Returns each sample's class, or no_class for a sample outside the training set.
std::vector<std::int64_t> labels_of(plugin::Dataset& dataset, const config::Settings& settings,
                                    ipc::ThreadStatus& thread_status);

}  // namespace stoker::data
