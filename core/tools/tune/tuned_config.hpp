#pragma once

#include "config/config.hpp"

namespace stoker::tune {

// Returns a config for the file `out` that extends `base` by the overrides. `checked` is the config
// that those give.
std::string tuned_config(const os::Path& base, const os::Path& out,
                         const std::vector<std::string>& overrides, const config::Config& checked);

}  // namespace stoker::tune
