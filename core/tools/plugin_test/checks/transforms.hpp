#pragma once

#include "config/settings.hpp"
#include "tools/plugin_test/checks/writing.hpp"

namespace stoker::plugin_test {

struct FieldCases {
  plugin::FieldInfo info;
  std::vector<Case> cases;  // each with this field as its one input
};

// Tests the transform, and returns the field as the transform outputs it.
FieldCases try_transform(const config::TransformSettings& settings, const FieldCases& field,
                         const Setting& setting);

}  // namespace stoker::plugin_test
