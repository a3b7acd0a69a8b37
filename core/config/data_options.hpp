// Returns the core's keys for [data] or a table below it.
#pragma once

#include "config/core_options.hpp"

namespace stoker::config {

Section data_section_at(const KeyPath& path);

}  // namespace stoker::config
