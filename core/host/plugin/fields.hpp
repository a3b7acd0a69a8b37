#pragma once

#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::plugin {

// Converts a field that a plugin has declared. Throws, blaming the plugin, if it breaks a rule.
FieldInfo checked_field(const stoker_field& declared, const Instance& instance);

}  // namespace stoker::plugin
