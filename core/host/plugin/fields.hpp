#pragma once

#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::plugin {

// A field as a plugin has declared it. Throws, blaming that plugin, if it breaks a rule.
FieldInfo checked_field(const stoker_field& declared, const Instance& instance);

}  // namespace stoker::plugin
