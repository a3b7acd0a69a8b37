#pragma once

#include <cstdint>
#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// As of a sample that will be skipped.
inline constexpr std::int64_t no_class = INT64_MIN;

// Each sample's class; none for one that isn't the training set's.
std::vector<std::int64_t> labels_of(plugin::Dataset& dataset, const config::Settings& settings,
                                    ipc::ThreadStatus& thread_status);

}  // namespace stoker::data
