#pragma once

#include <cstdint>
#include <vector>

#include "plugin/dataset.hpp"

namespace stoker::data {

// Each sample's class. A negative one is none, as for a sample that will be skipped.
std::vector<std::int64_t> labels_of(plugin::Dataset& dataset, const config::Settings& settings,
                                    link::Post& post);

}  // namespace stoker::data
