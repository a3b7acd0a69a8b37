// Checks that involve more than one key.
#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/outline.hpp"

namespace stoker::config {

// Also settles what one key implies for another, as an override of train.steps for train.epochs.
void apply_rules(Config& config, const Node& root, Purpose purpose, Problems& problems);

// Every metric that the config names must be of an evaluation set and, unless `reported` is empty,
// one of those that the model reports.
void check_metric_names(const Config& config, const std::vector<std::string>& reported,
                        Problems& problems);

}  // namespace stoker::config
