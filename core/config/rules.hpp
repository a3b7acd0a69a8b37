// These checks involve more than one key.
#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/outline.hpp"

namespace stoker::config {

// Also applies what one key implies for another: overriding train.steps unsets train.epochs.
void apply_rules(Config& config, const Node& root, Purpose purpose, Problems& problems);

// Checks that every metric in the config belongs to an evaluation set. Unless `reported` is empty,
// the metric must also be one that the model reports.
void check_metric_names(const Config& config, const std::vector<std::string>& reported,
                        Problems& problems);

}  // namespace stoker::config
